//! A repository's files, held so that each side can have a fresh copy.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::Result;
use e2e::Scratch;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

const CHART_KEYS: [&str; 3] = ["repo:", "chart:", "repository:"];
const LOOPBACK: [&str; 2] = ["localhost", "127.0.0.1"];

#[derive(Clone, Default)]
pub struct Checkout {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    pub links: BTreeMap<PathBuf, PathBuf>,
}

impl Checkout {
    pub fn read(root: &Path) -> Result<Self> {
        let mut checkout = Self::default();
        let mut pending = super::entries(root)?;
        while let Some(path) = pending.pop() {
            let name = path.strip_prefix(root)?.to_owned();
            if path.is_symlink() {
                checkout.links.insert(name, fs::read_link(path)?);
            } else if path.is_file() {
                checkout.files.insert(name, fs::read(path)?);
            } else if path.is_dir() && !path.ends_with(".git") {
                pending.extend(super::entries(&path)?);
            }
        }
        Ok(checkout)
    }

    pub fn unpack(archive: &Path) -> Result<Self> {
        let scratch = Scratch::new()?;
        tar::Archive::new(GzDecoder::new(fs::File::open(archive)?)).unpack(scratch.path())?;
        Self::read(scratch.path())
    }

    /// The files as a `.tgz`.
    pub fn pack(&self) -> Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (name, content) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, &content[..])?;
        }
        Ok(archive.into_inner()?.finish()?)
    }

    pub fn write(&self, root: &Path) -> Result<()> {
        fs::create_dir_all(root)?;
        let place = |name: &Path| {
            let path = root.join(name);
            fs::create_dir_all(path.parent().unwrap_or(root)).map(|()| path)
        };
        for (name, content) in &self.files {
            fs::write(place(name)?, content)?;
        }
        for (name, target) in &self.links {
            std::os::unix::fs::symlink(target, place(name)?)?;
        }
        Ok(())
    }

    /// A copy whose loopback chart URLs lead to `server`, unless one may lead off this machine.
    pub fn pointed_at(&self, server: SocketAddr) -> Option<Self> {
        let mut copy = self.clone();
        for (name, content) in &mut copy.files {
            let is_yaml = name.extension().is_some_and(|extension| {
                matches!(extension.to_str(), Some("yaml" | "yml" | "lock"))
            });
            if is_yaml && let Ok(text) = str::from_utf8(content) {
                let lines = text.split_inclusive('\n').map(|line| repoint(line, server));
                *content = lines.collect::<Option<String>>()?.into_bytes();
            }
        }
        Some(copy)
    }
}

fn repoint(line: &str, server: SocketAddr) -> Option<String> {
    let lowercase = line.to_lowercase().replace(['"', '\'', ' '], "");
    if lowercase.starts_with('#') || !CHART_KEYS.iter().any(|key| lowercase.contains(key)) {
        return Some(line.to_owned());
    }
    if ["git@", "github.com/", "gitlab.com/", "bitbucket.org/"]
        .iter()
        .any(|host| lowercase.contains(host))
    {
        return None;
    }
    let mut parts = line.split("://");
    let mut result = parts.next()?.to_owned();
    for part in parts {
        let end = part
            .find(|c: char| "/'\",}".contains(c) || c.is_whitespace())
            .unwrap_or(part.len());
        let (authority, rest) = part.split_at(end);
        let is_loopback = LOOPBACK.contains(&authority.split(':').next()?);
        let authority = if result.ends_with("file") {
            authority.to_owned()
        } else {
            is_loopback.then(|| server.to_string())?
        };
        result.extend(["://", &authority, rest]);
    }
    Some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_charts_go_to_the_local_server_and_others_nowhere() {
        for (line, expected) in [
            (
                "repo: http://localhost:3000/a\n",
                Some("repo: http://127.0.0.1:7/a\n"),
            ),
            (
                "{chart: 'oci://127.0.0.1'}",
                Some("{chart: 'oci://127.0.0.1:7'}"),
            ),
            ("repository: file://../a", Some("repository: file://../a")),
            (
                "home: https://example.com",
                Some("home: https://example.com"),
            ),
            ("\"repo\": \"https://example.com\"", None),
            ("repo: http://localhost.example.com", None),
            ("chart: git@example.com:a", None),
        ] {
            assert_eq!(
                repoint(line, "127.0.0.1:7".parse().unwrap()).as_deref(),
                expected
            );
        }
    }
}
