//! OpenSSL's server as a Helm repository, with certificates that its command line made.

use std::fs;

use anyhow::Result;

use super::answers::{ARCHIVE, index};
use super::{Row, Source, VERSION, git_server, row};
use crate::charts::ChartServer;
use crate::pki::openssl;
use crate::{Port, Process, Scratch, programs};

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const KEYS: [&str; 7] = [
    P256,
    "ec -pkeyopt ec_paramgen_curve:P-384",
    "ec -pkeyopt ec_paramgen_curve:P-521",
    "ed25519",
    "rsa:2048",
    "rsa:3072",
    "rsa:4096",
];
const NOTHING_IN_COMMON: &str = "no TLS version, cipher suite or curve in common";

#[derive(Clone, Copy)]
struct Tls {
    key: &'static str,
    ca_key: &'static str,
    /// Options for signing.
    signing: &'static str,
    /// Extensions besides the host's name. With `None`, the certificate is X.509 version 1.
    extensions: Option<&'static str>,
    name: &'static str,
    ca_extension: &'static str,
    trust: Trust,
    /// Options of `openssl s_server`.
    listener: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Ca,
    /// The server sends an intermediate along.
    Root,
    Itself,
    SelfSigned,
    /// Another CA, of the same name.
    Namesake,
    Nobody,
    Anything,
}

const USUAL: Tls = Tls {
    key: P256,
    ca_key: P256,
    signing: "",
    extensions: Some(""),
    name: "subjectAltName=IP:127.0.0.1",
    ca_extension: "keyUsage=keyCertSign",
    trust: Trust::Ca,
    listener: "",
};

pub(super) fn rows() -> Vec<Row> {
    [keys(), certificates(), handshakes()]
        .into_iter()
        .flatten()
        .collect()
}

fn with(name: impl Into<String>, change: impl FnOnce(&mut Tls)) -> Row {
    let mut tls = USUAL;
    change(&mut tls);
    row(name, tls.serve())
}

fn keys() -> Vec<Row> {
    let signed = |key, signing| {
        with(
            format!("a CA with {key} that signs with {signing}"),
            |tls| (tls.ca_key, tls.signing) = (key, signing),
        )
    };
    let mut rows = vec![
        with("a server with rsa:1024", |tls| tls.key = "rsa:1024").refused("under 2,048 bits"),
        with("a CA with rsa:1024", |tls| tls.ca_key = "rsa:1024").refused("under 2,048 bits"),
        with("rsa:1024, unverified", |tls| {
            (tls.key, tls.trust) = ("rsa:1024", Trust::Anything);
        }),
        signed(P256, "-sha384"),
        signed(P256, "-sha512"),
        signed("rsa:2048", "-sha512"),
        signed(
            "rsa:2048",
            "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest",
        ),
        signed("rsa:2048", "-sha1").refused("such as SHA-1"),
    ];
    rows.extend(KEYS.map(|key| {
        with(format!("a server and a CA with {key}"), |tls| {
            (tls.key, tls.ca_key) = (key, key);
        })
    }));
    rows
}

fn certificates() -> Vec<Row> {
    const AS_CA: &str = "basicConstraints=critical,CA:TRUE";
    let extended = |lines| {
        with(format!("a certificate with {lines}"), |tls| {
            tls.extensions = Some(lines);
        })
    };
    let as_ca = |name: &str, trust| {
        with(format!("CA:TRUE, {name}"), |tls| {
            (tls.extensions, tls.trust) = (Some(AS_CA), trust);
        })
    };
    vec![
        with("version 1", |tls| tls.extensions = None).refused("X.509 version 1"),
        with("version 1, unverified", |tls| {
            (tls.extensions, tls.trust) = (None, Trust::Anything);
        }),
        with("an intermediate", |tls| tls.trust = Trust::Root),
        with("the server's own certificate in the bundle", |tls| {
            tls.trust = Trust::Itself;
        }),
        with("an unknown CA", |tls| tls.trust = Trust::Nobody).refused("add that CA"),
        with("a certificate that is never valid", |tls| {
            tls.signing = "-days -1";
        })
        .refused("ends before it starts"),
        extended("basicConstraints=CA:TRUE,pathlen:0"),
        extended("extendedKeyUsage=anyExtendedKeyUsage"),
        extended("extendedKeyUsage=clientAuth").refused("lacks serverAuth"),
        extended("subjectAltName=DNS:other.invalid").refused("another host name"),
        with("no subjectAltName", |tls| tls.name = "").refused("names no host"),
        as_ca("from the CA", Trust::Ca),
        as_ca("from an intermediate", Trust::Root),
        as_ca("itself in the bundle", Trust::Itself),
        as_ca("self-signed", Trust::SelfSigned),
        with("CA:TRUE, self-signed with SHA-1", |tls| {
            (tls.extensions, tls.trust, tls.signing) = (Some(AS_CA), Trust::SelfSigned, "-sha1");
        }),
        as_ca("from an unknown CA", Trust::Nobody).refused("add that CA"),
        as_ca("from another CA of the same name", Trust::Namesake).refused("has the name of one"),
        with(
            "CA:TRUE, from a CA that may not vouch for the host",
            |tls| {
                tls.extensions = Some(AS_CA);
                tls.ca_extension = "nameConstraints=critical,permitted;IP:192.0.2.0/255.255.255.0";
            },
        )
        .refused("may not vouch for"),
    ]
}

fn handshakes() -> Vec<Row> {
    let listening = |key, listener: &'static str| {
        with(format!("{key} with {listener}"), |tls| {
            (tls.key, tls.listener) = (key, listener);
        })
    };
    vec![
        listening(P256, "-tls1_3"),
        listening(P256, "-tls1_2 -cipher ECDHE-ECDSA-CHACHA20-POLY1305"),
        listening("rsa:2048", "-tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256"),
        listening("rsa:2048", "-tls1_2 -cipher ECDHE-RSA-AES256-GCM-SHA384"),
        listening("rsa:2048", "-tls1_2 -cipher ECDHE-RSA-AES128-SHA").refused(NOTHING_IN_COMMON),
        listening("rsa:2048", "-tls1_2 -cipher AES128-GCM-SHA256").refused(NOTHING_IN_COMMON),
        listening(P256, "-tls1_1").refused(NOTHING_IN_COMMON),
        listening(P256, "-groups P-384"),
        listening(P256, "-tls1_3 -groups P-521").refused(NOTHING_IN_COMMON),
        listening(P256, "-tls1_2 -Verify 1").refused("wants a client certificate"),
        row("plain HTTP on the port", async {
            let (server, repository) = git_server().await?;
            Ok(Source::git(repository.url().replace("http:", "https:")).keeping(server))
        })
        .refused("does not speak TLS"),
    ]
}

impl Tls {
    async fn serve(self) -> Result<Source> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let ca = self.issue(&scratch).await?;
        let helm = ChartServer::start().await?;
        let archive = fs::read(helm.package("web", VERSION).await?)?;
        scratch.write(ARCHIVE, archive)?;
        scratch.write("index.yaml", index(ARCHIVE))?;
        let mut server = programs::OPENSSL.command().await?;
        server
            .current_dir(scratch.path())
            .args(["s_server", "-WWW", "-accept", &port.to_string()]);
        // Without this, OpenSSL itself refuses what is weak.
        server.args([
            "-cipher",
            "DEFAULT@SECLEVEL=0",
            "-cert",
            "server.pem",
            "-key",
            "server.key",
        ]);
        server.args(
            (self.trust == Trust::Root)
                .then_some(["-cert_chain", "middle.pem"])
                .into_iter()
                .flatten(),
        );
        server.args(self.listener.split_whitespace());
        let server = Process::spawn(&mut server, scratch.path().join("openssl.log"))?;
        let listening = async || Ok(std::net::TcpStream::connect(port.address()).map(drop)?);
        server.wait_until("to listen", listening).await?;
        let source = Source {
            ca,
            is_insecure: self.trust == Trust::Anything,
            ..Source::helm(format!("https://{port}"))
        };
        Ok(source.keeping((server, port, scratch)))
    }

    /// Writes the certificates and keys, and returns what the client trusts.
    async fn issue(self, scratch: &Scratch) -> Result<String> {
        let new_key = |name, key| {
            format!("req -newkey {key} -nodes -keyout {name}.key -subj /CN={name} -out {name}")
        };
        let ca = format!(
            "{}.pem -x509 -addext {}",
            new_key("ca", self.ca_key),
            self.ca_extension
        );
        let sign = |name, by| {
            format!("x509 -req -in {name}.csr -CA {by}.pem -CAkey {by}.key -out {name}.pem")
        };
        let mut steps = vec![ca.clone(), new_key("server", self.key) + ".csr"];
        let mut issuer = "ca";
        if self.trust == Trust::Root {
            scratch.write("middle.ext", "basicConstraints=critical,CA:TRUE")?;
            steps.extend([
                new_key("middle", P256) + ".csr",
                sign("middle", "ca") + " -extfile middle.ext",
            ]);
            issuer = "middle";
        }
        let mut last = format!("{} {}", sign("server", issuer), self.signing);
        if self.trust == Trust::SelfSigned {
            last = last.replace("-CA ca.pem -CAkey ca.key", "-signkey server.key");
        }
        if let Some(lines) = self.extensions {
            scratch.write(
                "server.ext",
                format!("{}\n{lines}\nsubjectKeyIdentifier=hash", self.name),
            )?;
            last += " -extfile server.ext";
        }
        steps.push(last);
        steps.extend((self.trust == Trust::Namesake).then_some(ca));
        for step in steps {
            openssl(scratch, &step).await?;
        }
        let read = |name| {
            fs::read_to_string(scratch.path().join(format!("{name}.pem"))).unwrap_or_default()
        };
        Ok(match self.trust {
            Trust::Ca | Trust::Root | Trust::Namesake => read("ca"),
            Trust::Itself | Trust::SelfSigned => read("server"),
            Trust::Nobody | Trust::Anything => String::new(),
        })
    }
}
