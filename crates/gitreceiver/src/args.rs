//! The command line.

use clap::{Parser, ValueEnum};
use operator_core::flags::{self, BindAddress, ProcessArgs};
use operator_core::http::Certificate;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Serves Git hosts' push webhooks, and wakes the Flux, Fleet and Argo CD objects that follow each push.
#[derive(Debug, Parser)]
#[command(version, mut_arg("watch_secrets", flags::switch))]
pub struct Args {
    /// Where to serve webhooks: host:port, :port, or 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = "0")]
    pub(crate) receiver_bind_address: BindAddress,

    /// Serve webhooks over TLS, with this folder's tls.crt and tls.key, which may change at any time
    #[arg(long, value_name = "DIR", value_parser = Certificate::load)]
    pub(crate) webhook_cert_dir: Option<Certificate>,

    /// Serve only the GitReceivers of this namespace; all unless set
    #[arg(long, value_name = "NAME", value_parser = flags::namespace_or_all)]
    namespace: Option<String>,

    /// Which objects a delivery may wake
    #[arg(long, value_name = "SCOPE", value_enum, default_value = "namespace")]
    pub(crate) wake_scope: WakeScope,

    /// Cache tokens and notice rotation at once; needs list and watch on Secrets
    #[arg(long)]
    pub(crate) watch_secrets: bool,

    /// Largest delivery accepted, in bytes, KiB or MiB
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "25MiB")]
    pub(crate) max_body_size: usize,

    #[command(flatten)]
    pub(crate) process: ProcessArgs,
}

impl Args {
    /// The one namespace in which objects are woken, if there is only one.
    pub(crate) fn wake_namespace(&self) -> Option<&str> {
        self.namespace()
            .filter(|_| self.wake_scope == WakeScope::Namespace)
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum WakeScope {
    /// Those in the GitReceiver's own namespace
    Namespace,
    /// Those in any namespace
    Cluster,
}

#[derive(Debug, thiserror::Error)]
#[error("expected a size from 1 byte to 1024MiB, such as 65536, 512KiB or 25MiB")]
struct InvalidSize;

fn size(text: &str) -> Result<usize, InvalidSize> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match &text[digits.len()..] {
        "" => 1,
        "Ki" | "KiB" => KIB,
        "Mi" | "MiB" => MIB,
        _ => return Err(InvalidSize),
    };
    let count: usize = digits.parse().map_err(|_| InvalidSize)?;
    count
        .checked_mul(unit)
        .filter(|bytes| (1..=1024 * MIB).contains(bytes))
        .ok_or(InvalidSize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_nothing_listens_and_waking_stays_in_the_namespace() {
        let args = Args::parse_from(["gitreceiver-operator"]);
        assert_eq!(args.receiver_bind_address, BindAddress::OFF);
        assert!(!args.watch_secrets);
        assert_eq!(args.namespace(), None);
        assert_eq!(args.wake_scope, WakeScope::Namespace);
        assert_eq!(args.max_body_size, 26_214_400);
    }

    #[test]
    fn a_namespace_is_a_valid_name_or_empty_for_all() {
        let parse = |name| Args::try_parse_from(["gitreceiver-operator", "--namespace", name]);
        assert_eq!(parse("team").unwrap().namespace(), Some("team"));
        assert_eq!(parse("").unwrap().namespace(), None);
        for name in ["Team", "a,b", "a/b"] {
            let message = parse(name).unwrap_err().to_string();
            assert!(
                message.contains("--namespace") && message.contains("a-z"),
                "{message}"
            );
        }
    }

    #[test]
    fn sizes_take_binary_units_within_bounds() {
        for (text, bytes) in [("7", 7), ("2KiB", 2048), ("2Mi", 2_097_152)] {
            assert_eq!(size(text).unwrap(), bytes);
        }
        for text in [
            "",
            "0",
            "-1",
            "MiB",
            "25MB",
            "1.5MiB",
            "1025MiB",
            "99999999999999999MiB",
        ] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
