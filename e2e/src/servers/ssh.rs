//! OpenSSH with one algorithm at a time: each that Go's `x/crypto/ssh` has, and some that only we
//! have.

use anyhow::{Context, Result};

use super::{Row, Source, git_server, row};
use crate::pki::openssl;
use crate::sshd::{KeyPair, Sshd};
use crate::{Scratch, process, programs};

const KEY_EXCHANGES: [&str; 10] = [
    "mlkem768x25519-sha256",
    "curve25519-sha256",
    "curve25519-sha256@libssh.org",
    "ecdh-sha2-nistp256",
    "ecdh-sha2-nistp384",
    "ecdh-sha2-nistp521",
    "diffie-hellman-group14-sha1",
    "diffie-hellman-group14-sha256",
    "diffie-hellman-group16-sha512",
    "diffie-hellman-group18-sha512",
];
const CIPHERS: [&str; 6] = [
    "chacha20-poly1305@openssh.com",
    "aes128-gcm@openssh.com",
    "aes256-gcm@openssh.com",
    "aes128-ctr",
    "aes192-ctr",
    "aes256-ctr",
];
const MACS: [&str; 5] = [
    "hmac-sha2-256-etm@openssh.com",
    "hmac-sha2-512-etm@openssh.com",
    "hmac-sha2-256",
    "hmac-sha2-512",
    "hmac-sha1",
];
/// An algorithm, and the options with which `ssh-keygen` makes a key for it.
const KEYS: [(&str, &str); 9] = [
    ("ssh-ed25519", "-t ed25519"),
    ("ecdsa-sha2-nistp256", "-t ecdsa -b 256"),
    ("ecdsa-sha2-nistp384", "-t ecdsa -b 384 -m PEM"),
    ("ecdsa-sha2-nistp521", "-t ecdsa -b 521 -m PKCS8"),
    ("rsa-sha2-256", "-t rsa -b 1024"),
    ("rsa-sha2-256", "-t rsa -b 2048 -m PEM"),
    ("rsa-sha2-512", "-t rsa -b 2048 -m PKCS8"),
    ("rsa-sha2-512", "-t rsa -b 4096"),
    ("ssh-rsa", "-t rsa -b 2048"),
];

pub(super) fn rows() -> Vec<Row> {
    let only = |setting: String| row(setting.clone(), serve(vec![setting]));
    let mac = |name| {
        row(
            format!("MACs {name}"),
            serve(vec!["Ciphers aes128-ctr".into(), format!("MACs {name}")]),
        )
    };
    let mut rows = vec![
        only("KexAlgorithms diffie-hellman-group1-sha1".into()).refused("no SSH key exchange"),
        only("Ciphers aes128-cbc".into()).refused("no SSH cipher"),
        mac("hmac-sha1-96").refused("no SSH MAC"),
        row(
            "a private key with blanks at the ends of its lines",
            async {
                let mut source = serve(Vec::new()).await?;
                source.ssh = source
                    .ssh
                    .map(|(key, hosts)| (key.replace('\n', " \t\r\n"), hosts));
                Ok(source)
            },
        ),
    ];
    rows.extend(KEY_EXCHANGES.map(|name| only(format!("KexAlgorithms {name}"))));
    rows.extend([2048, 3072, 4096, 8192].map(|bits| {
        row(
            format!("a group of {bits} bits that the server picks"),
            group(bits),
        )
    }));
    rows.extend(CIPHERS.map(|name| only(format!("Ciphers {name}"))));
    rows.extend(MACS.map(mac));
    for (algorithm, options) in KEYS {
        let name = format!("{algorithm} on both sides ({options})");
        rows.push(row(name, keys(algorithm, options)));
    }
    for (algorithm, options) in [KEYS[0], KEYS[1], KEYS[6]] {
        rows.push(row(
            format!("a host certificate for {algorithm}"),
            certificate(algorithm, options),
        ));
    }
    rows
}

async fn serve(settings: Vec<String>) -> Result<Source> {
    let (sshd, source) = start(&settings).await?;
    Ok(source.keeping(sshd))
}

pub(super) async fn start(settings: &[String]) -> Result<(Sshd, Source)> {
    let (server, repository) = git_server().await?;
    let sshd = Sshd::start_with(&settings.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    let source = Source {
        ssh: Some((sshd.private_key().to_owned(), sshd.known_hosts())),
        ..Source::git(sshd.url(repository.bare_dir()))
    };
    Ok((sshd, source.keeping(server)))
}

/// The server's only group is RFC 3526's of this size.
async fn group(bits: u32) -> Result<Source> {
    let scratch = Scratch::new()?;
    let make = format!("genpkey -genparam -algorithm DH -pkeyopt group:modp_{bits} -out group");
    openssl(&scratch, &make).await?;
    let numbers = openssl(&scratch, "asn1parse -in group").await?;
    let prime = numbers
        .lines()
        .nth(1)
        .and_then(|line| line.rsplit(':').next());
    let line = format!(
        "20260101000000 2 6 100 {} 2 {}\n",
        bits - 1,
        prime.context("no prime")?
    );
    let settings = vec![
        "KexAlgorithms diffie-hellman-group-exchange-sha256".into(),
        format!("ModuliFile {}", scratch.write("moduli", line)?.display()),
    ];
    Ok(serve(settings).await?.keeping(scratch))
}

async fn keys(algorithm: &str, options: &str) -> Result<Source> {
    let key = KeyPair::generate(&options.split(' ').collect::<Vec<_>>()).await?;
    let settings = [
        format!("HostKeyAlgorithms {algorithm}\nPubkeyAcceptedAlgorithms {algorithm}"),
        format!("HostKey {}", key.path().display()),
    ];
    let (sshd, mut source) = start(&settings).await?;
    sshd.authorize(&key)?;
    // The server also has an Ed25519 key of its own, which it would show first.
    let known_hosts = key.known_hosts(sshd.address()) + &sshd.known_hosts();
    source.ssh = Some((key.private.clone(), known_hosts));
    Ok(source.keeping(sshd).keeping(key))
}

async fn certificate(algorithm: &str, options: &str) -> Result<Source> {
    let key = KeyPair::generate(&options.split(' ').collect::<Vec<_>>()).await?;
    let authority = KeyPair::generate(&[]).await?;
    let mut sign = programs::SSH_KEYGEN.command().await?;
    sign.args(["-h", "-I", "host", "-n", "127.0.0.1", "-s"]);
    sign.args([authority.path(), key.path().with_extension("pub")]);
    process::run(sign).await?;
    let path = key.path().display().to_string();
    let settings = [
        format!("HostKeyAlgorithms {algorithm}-cert-v01@openssh.com"),
        format!("HostKey {path}\nHostCertificate {path}-cert.pub"),
    ];
    let (sshd, mut source) = start(&settings).await?;
    let known_hosts = format!("@cert-authority {}", authority.known_hosts(sshd.address()));
    source.ssh = Some((sshd.private_key().to_owned(), known_hosts));
    Ok(source.keeping(sshd).keeping(key))
}
