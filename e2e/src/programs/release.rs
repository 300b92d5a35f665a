//! Downloads a program's official release, and checks it against its published checksum.

use std::env::consts::{ARCH, OS};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use flate2::read::GzDecoder;
use url::Url;

use super::{Program, Release, install};
use crate::web::Client;

const REDIRECT_LIMIT: usize = 5;
const UNPACKED_LIMIT: u64 = 2 << 30;

pub(super) async fn download(release: Release, program: &Program, binary: &Path) -> Result<()> {
    let client = Client::for_downloads(install::DEADLINE)?;
    let url = fill(release.url, program);
    let checksums_url = fill(release.checksums, program);
    let file_name = url.rsplit('/').next().unwrap_or_default();

    let checksums = fetch(&client, &checksums_url).await?;
    let checksums = String::from_utf8_lossy(&checksums);
    let expected = published_checksum(&checksums, file_name)
        .with_context(|| format!("{checksums_url} has no checksum for {file_name}"))?;
    let content = fetch(&client, &url).await?;
    let actual = sha256(&content);
    ensure!(
        actual.eq_ignore_ascii_case(expected),
        "{url} has SHA-256 {actual}, but {checksums_url} says {expected}"
    );

    if !file_name.ends_with(".tar.gz") {
        return write_executable(&mut &*content, binary);
    }
    let mut archive = tar::Archive::new(GzDecoder::new(&*content).take(UNPACKED_LIMIT));
    for member in archive.entries()? {
        let mut member = member?;
        if member.header().entry_type().is_file() && member.path()?.ends_with(program.name) {
            return write_executable(&mut member, binary);
        }
    }
    bail!("{url} holds no file named {}", program.name)
}

/// Fills a URL's placeholders, in Go's spelling of platforms.
pub(super) fn fill(template: &str, program: &Program) -> String {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    };
    template
        .replace("{os}", os)
        .replace("{arch}", arch)
        .replace("{name}", program.name)
}

pub(super) fn sha256(content: &[u8]) -> String {
    hex::encode(digest(&SHA256, content))
}

/// Reads `sha256sum` output, or a file that holds the digest alone.
fn published_checksum<'a>(checksums: &'a str, file_name: &str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let digest = words.next()?;
        let named = words.next().map(|name| name.trim_start_matches('*'));
        named.is_none_or(|name| name == file_name).then_some(digest)
    })
}

async fn fetch(client: &Client, url: &str) -> Result<Bytes> {
    let mut location = Url::parse(url)?;
    for _ in 0..=REDIRECT_LIMIT {
        let reply = client.get(location.as_str()).await?;
        let Some(next) = reply.header("location").filter(|_| reply.status / 100 == 3) else {
            return Ok(reply.success().with_context(|| format!("GET {url}"))?.body);
        };
        let next = location.join(next)?;
        ensure!(
            next.scheme() == "https" || location.scheme() != "https",
            "{url} redirects away from HTTPS"
        );
        location = next;
    }
    bail!("{url} redirects more than {REDIRECT_LIMIT} times")
}

fn write_executable(content: &mut impl Read, binary: &Path) -> Result<()> {
    fs::create_dir_all(binary.parent().context("a program needs a folder")?)?;
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(binary)?;
    io::copy(content, &mut file)?;
    Ok(())
}
