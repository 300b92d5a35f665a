//! The system files that a program needs in an image, taken from this machine.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use e2e::{patience, process};

use super::oci::{Layer, USER};

/// Where Debian, Fedora and SUSE keep their CA roots. TLS libraries look at the first.
pub const CA_BUNDLES: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];

/// Before 2.34, glibc loads these to resolve a host name, so `ldd` does not list them.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

/// The accounts, the resolver's settings, and every library that `programs` link to.
pub async fn layer(programs: &[&Path]) -> Result<Layer> {
    let mut layer = Layer::default();
    layer.file(
        "/etc/passwd",
        format!("nonroot:x:{USER}:{USER}::/nonexistent:/nonexistent\n"),
    );
    layer.file("/etc/group", format!("nonroot:x:{USER}:\n"));
    layer.file("/etc/nsswitch.conf", "hosts: files dns\n");
    for program in programs {
        let mut ldd = Command::new("ldd");
        ldd.arg(program).env("LC_ALL", "C");
        // The exit status is ignored: `ldd` fails on a static program, and lists nothing.
        let listing = process::output(ldd, &[], patience()).await?.stdout;
        let libraries = libraries(&String::from_utf8_lossy(&listing));
        for (path, source) in libraries.with_context(|| program.display().to_string())? {
            layer.executable(path, read(&source)?);
        }
    }
    Ok(layer)
}

/// The PEM bundle in `file`, or else this machine's.
pub fn ca_roots(file: Option<&Path>) -> Result<Vec<u8>> {
    let own = || CA_BUNDLES.iter().map(Path::new).find(|file| file.exists());
    let file = file
        .or_else(own)
        .context("this machine has no CA roots: give --ca-roots")?;
    let roots = read(file)?;
    ensure!(
        String::from_utf8_lossy(&roots).contains("-----BEGIN CERTIFICATE-----"),
        "{} holds no PEM certificate",
        file.display()
    );
    Ok(roots)
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    fs::read(file).with_context(|| format!("cannot read {}", file.display()))
}

/// From the output of `ldd`: each library's path in the image, and its path here.
///
/// All but the loader go beside libc, where the loader finds them without a cache.
fn libraries(listing: &str) -> Result<Vec<(PathBuf, PathBuf)>> {
    let (mut placed, mut named) = (Vec::new(), Vec::new());
    for line in listing.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "=>", "not", "found"] => bail!("it needs {name}, which this machine lacks"),
            [loader, ..] if loader.starts_with('/') => placed.push((loader.into(), loader.into())),
            [name, "=>", source, ..] => named.push((name, PathBuf::from(source))),
            _ => {}
        }
    }
    let libc = named.iter().find(|(name, _)| name.starts_with("libc.so"));
    let Some(dir) = libc.and_then(|(_, libc)| libc.parent().map(Path::to_owned)) else {
        return Ok(placed);
    };
    named.extend(
        RESOLVERS
            .map(|name| (name, dir.join(name)))
            .into_iter()
            .filter(|(_, source)| source.exists()),
    );
    placed.extend(
        named
            .into_iter()
            .map(|(name, source)| (dir.join(name), source)),
    );
    Ok(placed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_go_beside_libc_and_the_loader_stays() {
        let listing = "\tlinux-vdso.so.1 (0x1)
            libz.so.1 => /opt/env/lib/libz.so.1.3 (0x2)
            libc.so.6 => /system/libc.so.6 (0x3)
            /lib64/ld.so.2 (0x4)";
        let expected = [
            ("/lib64/ld.so.2", "/lib64/ld.so.2"),
            ("/system/libz.so.1", "/opt/env/lib/libz.so.1.3"),
            ("/system/libc.so.6", "/system/libc.so.6"),
        ];
        let expected = expected.map(|(path, source)| (path.into(), source.into()));
        assert_eq!(libraries(listing).unwrap(), expected);
    }

    #[test]
    fn a_missing_library_is_named() {
        let error = libraries("\tlibz.so.1 => not found").unwrap_err();
        assert!(error.to_string().contains("libz.so.1"), "{error}");
    }

    #[test]
    fn a_file_without_certificates_is_no_ca_bundle() {
        let error = ca_roots(Some(Path::new("Cargo.toml"))).unwrap_err();
        assert_eq!(error.to_string(), "Cargo.toml holds no PEM certificate");
    }
}
