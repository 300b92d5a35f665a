//! `license keygen`, `issue` and `verify`, which need no cluster.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use operator_core::flags::duration;
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::json;

use super::token::{Keys, Refusal, State};
use crate::key_file;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Write a new Ed25519 key pair; it never overwrites a file
    Keygen {
        /// Where the private key goes, readable by its owner only
        #[arg(long, value_name = "FILE", default_value = "license.key")]
        private_key_file: PathBuf,
        /// Where the public key goes
        #[arg(long, value_name = "FILE", default_value = "license.pub")]
        public_key_file: PathBuf,
    },
    /// Print a new licence
    Issue(Terms),
    /// Print a licence's state and claims, or fail with the cause
    Verify {
        /// The licence, or - for standard input
        file: PathBuf,
        /// The vendor's public keys; repeat it for several files
        #[arg(long, value_name = "FILE", default_value = "license.pub")]
        public_key_file: Vec<PathBuf>,
        /// The UID of the namespace that it must be valid in; any unless given
        #[arg(long, value_name = "UID")]
        installation: Option<String>,
        /// How long it still counts after its expiry
        #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0")]
        grace: Duration,
    },
}

#[derive(Debug, clap::Args)]
pub struct Terms {
    /// The vendor's private key
    #[arg(long, value_name = "FILE", default_value = "license.key")]
    private_key_file: PathBuf,
    /// Whom it is for
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    subject: String,
    /// When it ends, as 2030-01-31T12:00:00Z, or a date for the start of that day in UTC; never unless given
    #[arg(long, value_name = "TIME", value_parser = time)]
    expires: Option<Timestamp>,
    /// When it starts; at once unless given
    #[arg(long, value_name = "TIME", value_parser = time)]
    not_before: Option<Timestamp>,
    /// A feature that it allows; repeat it for several
    #[arg(long = "feature", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    features: Vec<String>,
    /// A limit, such as nodes=50; repeat it for several
    #[arg(long = "limit", value_name = "NAME=NUMBER", value_parser = limit)]
    limits: Vec<(String, u64)>,
    /// The UID of the one namespace that it is valid in; any unless given
    #[arg(long, value_name = "UID", value_parser = uid)]
    installation: Option<String>,
}

impl Command {
    pub fn run(&self) -> Result<()> {
        let output = match self {
            Self::Keygen {
                private_key_file,
                public_key_file,
            } => keygen(private_key_file, public_key_file)?,
            Self::Issue(terms) => terms.issue()?,
            Self::Verify {
                file,
                public_key_file,
                installation,
                grace,
            } => {
                let read = if file == "-" {
                    key_file::read_from(io::stdin())
                } else {
                    key_file::read(file)
                };
                let text = read.with_context(|| format!("cannot use {}", file.display()))?;
                let keys = Keys::read(public_key_file)?;
                verify(&keys, &text, installation.as_deref(), *grace)
                    .context("the licence is refused")?
            }
        };
        Ok(writeln!(io::stdout(), "{output}")?)
    }
}

fn keygen(private: &Path, public: &Path) -> Result<String> {
    let pair = Ed25519KeyPair::generate()?;
    let (private_der, public_der) = (pair.to_pkcs8v1()?, pair.public_key().as_der()?);
    write_new(
        private,
        0o600,
        Pem::new("PRIVATE KEY", private_der.as_ref()),
    )?;
    if let Err(error) = write_new(public, 0o644, Pem::new("PUBLIC KEY", public_der.as_ref())) {
        // Otherwise the new private key could be mistaken for the partner of an existing public
        // key.
        fs::remove_file(private)?;
        return Err(error);
    }
    Ok(format!(
        "Wrote {}, which must stay secret, and {}",
        private.display(),
        public.display()
    ))
}

fn write_new(path: &Path, mode: u32, block: Pem) -> Result<()> {
    let text = pem::encode_many_config(
        &[block],
        EncodeConfig::new().set_line_ending(LineEnding::LF),
    );
    let file = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path);
    file.and_then(|mut file| {
        file.write_all(text.as_bytes())
            .and_then(|()| file.sync_all())
    })
    .with_context(|| format!("cannot create {}", path.display()))
}

impl Terms {
    fn issue(&self) -> Result<String> {
        let key = private_key(&self.private_key_file).with_context(|| {
            format!(
                "cannot use the private key {}",
                self.private_key_file.display()
            )
        })?;
        let now = Timestamp::now();
        let start = self.not_before.unwrap_or(now).max(now);
        ensure!(
            self.expires.is_none_or(|end| end > start),
            "--expires must be later than now and than --not-before"
        );
        let limits: BTreeMap<_, _> = self.limits.iter().cloned().collect();
        ensure!(
            limits.len() == self.limits.len(),
            "two --limit have the same name"
        );
        let mut claims = json!({
            "sub": self.subject,
            "iat": now.as_second(),
            "exp": self.expires.map(Timestamp::as_second),
            "nbf": self.not_before.map(Timestamp::as_second),
            "features": (!self.features.is_empty()).then_some(&self.features),
            "limits": (!limits.is_empty()).then_some(limits),
            "installation": self.installation,
        });
        if let Some(claims) = claims.as_object_mut() {
            claims.retain(|_, value| !value.is_null());
        }
        Ok(jsonwebtoken::encode(
            &Header::new(Algorithm::EdDSA),
            &claims,
            &key,
        )?)
    }
}

fn private_key(path: &Path) -> Result<EncodingKey> {
    match key_file::blocks(&key_file::read(path)?)?.as_slice() {
        [block]
            if block.tag() == "PRIVATE KEY"
                && Ed25519KeyPair::from_pkcs8(block.contents()).is_ok() =>
        {
            Ok(EncodingKey::from_ed_der(block.contents()))
        }
        _ => bail!(
            "it must hold one unencrypted Ed25519 PRIVATE KEY in PEM, as `license keygen` writes it"
        ),
    }
}

fn verify(
    keys: &Keys,
    text: &[u8],
    installation: Option<&str>,
    grace: Duration,
) -> Result<String, Refusal> {
    let license = keys.verify(text, installation)?;
    match (license.state(grace, Timestamp::now())?, license.expiry) {
        (State::Expired, Some(at)) => Err(Refusal::Expired(at)),
        (state, _) => Ok(format!(
            "{:#}",
            json!({"state": format!("{state:?}"), "claims": license.claims})
        )),
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    text.parse()
        .or_else(|_| format!("{text}T00:00:00Z").parse())
        .or(Err(
            "expected a date such as 2030-01-31, or a time such as 2030-01-31T12:00:00Z",
        ))
}

fn limit(text: &str) -> Result<(String, u64), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts
        .and_then(|(name, number)| Some((name.to_owned(), number.parse().ok()?)))
        .ok_or("expected a name and a whole number, such as nodes=50")
}

fn uid(text: &str) -> Result<String, &'static str> {
    let uid = text.trim().to_ascii_lowercase();
    let is_uid = uid.len() == 36
        && uid
            .chars()
            .all(|digit| digit == '-' || digit.is_ascii_hexdigit());
    is_uid.then_some(uid).ok_or(
        "expected a UID, as `kubectl get namespace NAME -o jsonpath={.metadata.uid}` prints it",
    )
}
