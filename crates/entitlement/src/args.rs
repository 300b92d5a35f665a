//! The command line. Defaults and spellings are flux-operator's.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, value_parser};
use operator_core::flags::{
    InvalidName, ProcessArgs, dns_label, dns_subdomain, duration, positive_duration, switch,
};

const DEFAULT_NAMESPACE: &str = "flux-system";
const DEFAULT_VENDOR: &str = "controlplane";

/// Keeps a verified entitlement token in a Secret.
#[derive(Debug, Parser)]
#[command(
    version,
    mut_arg("leader_elect", |arg| arg.default_value("true").visible_alias("enable-leader-election")),
    mut_arg("metrics_bind_address", |arg| arg.visible_alias("metrics-addr")),
    mut_arg("health_probe_bind_address", |arg| arg.visible_alias("health-addr")),
    mut_arg("register_on_start", switch)
)]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// Holds the Secret and the FluxReport; its UID identifies the installation
    #[arg(long, env = "RUNTIME_NAMESPACE", value_parser = namespace, default_value = DEFAULT_NAMESPACE)]
    pub(crate) namespace: String,

    /// Labels the Secret and names it: NAME-entitlement
    #[arg(long, value_name = "NAME", value_parser = dns_label, default_value = "flux-operator")]
    pub(crate) manager_name: String,

    /// Who issues the token; controlplane unless given. On AWS Marketplace the Secret says NAME-aws
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    vendor: Option<String>,

    /// Where the token comes from: controlplane (computed offline, the default), aws or license. Another
    /// vendor's token is replaced only if this or --vendor is given
    #[arg(long, value_name = "TYPE", env = "MARKETPLACE_TYPE", value_parser = marketplace)]
    marketplace_type: Option<Setting>,

    /// The product code of the AWS Marketplace listing
    #[arg(long, value_name = "CODE", value_parser = NonEmptyStringValueParser::new())]
    pub(crate) aws_product_code: Option<String>,

    /// The listing's RSA public key, in PEM
    #[arg(long, value_name = "FILE")]
    pub(crate) aws_public_key_file: Option<PathBuf>,

    /// The version of that key
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(i32).range(1..), default_value = "1")]
    pub(crate) aws_public_key_version: i32,

    /// license: the vendor's Ed25519 public keys, in PEM; repeat it for several files
    #[arg(long, value_name = "FILE")]
    pub(crate) license_public_key_file: Vec<PathBuf>,

    /// license: the Secret whose key `license` holds the customer's licence; MANAGER-NAME-license unless given
    #[arg(long, value_name = "NAME", value_parser = dns_subdomain)]
    pub(crate) license_secret: Option<String>,

    /// license: how long an expired licence still gives a token; none unless given
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub(crate) license_grace: Option<Duration>,

    /// Register each replica when it starts, even if a token is stored; AWS then bills each pod
    #[arg(long)]
    pub(crate) register_on_start: bool,

    /// Time between checks of a valid token
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "30m")]
    pub(crate) recheck_interval: Duration,

    /// The first delay after a failure; it doubles with each further one
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "750ms")]
    pub(crate) min_retry_delay: Duration,

    /// The longest delay after a failure, and the delay after a vendor's refusal
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "15m")]
    pub(crate) max_retry_delay: Duration,

    #[command(flatten)]
    pub(crate) process: ProcessArgs,
}

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Make keys, and issue and verify signed licences; needs no cluster
    #[command(subcommand)]
    License(crate::license::Command),
}

impl Args {
    pub(crate) fn license_vendor(&self) -> String {
        self.vendor
            .as_ref()
            .map_or("license".into(), |name| format!("{name}-license"))
    }

    pub(crate) fn vendor(&self) -> &str {
        self.vendor.as_deref().unwrap_or(DEFAULT_VENDOR)
    }

    pub(crate) fn marketplace_type(&self) -> MarketplaceType {
        let given = self.marketplace_type.flatten();
        given.unwrap_or(MarketplaceType::Offline)
    }

    pub(crate) fn vendor_is_chosen(&self) -> bool {
        self.vendor.is_some() || self.marketplace_type.flatten().is_some()
    }
}

/// `None` for an empty variable, which counts as unset.
type Setting = Option<MarketplaceType>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarketplaceType {
    Offline,
    Aws,
    License,
}

fn marketplace(text: &str) -> Result<Setting, &'static str> {
    match text {
        "" => Ok(None),
        "controlplane" => Ok(Some(MarketplaceType::Offline)),
        _ if text.eq_ignore_ascii_case("aws") => Ok(Some(MarketplaceType::Aws)),
        _ if text.eq_ignore_ascii_case("license") => Ok(Some(MarketplaceType::License)),
        _ => Err("MARKETPLACE_TYPE must be controlplane, aws, license or empty"),
    }
}

/// An empty variable counts as unset.
fn namespace(text: &str) -> Result<String, InvalidName> {
    match text {
        "" => Ok(DEFAULT_NAMESPACE.into()),
        _ => dns_label(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_flux_operators() {
        let args = Args::parse_from(["operator"]);
        assert!(args.process.leader_elect);
        assert!(!args.register_on_start);
        assert_eq!(args.recheck_interval, Duration::from_mins(30));
        assert_eq!(args.min_retry_delay, Duration::from_millis(750));
        assert_eq!(args.max_retry_delay, Duration::from_mins(15));
        assert_eq!(namespace("").unwrap(), "flux-system");
    }

    #[test]
    fn takes_flux_operators_spellings() {
        let args = Args::parse_from([
            "operator",
            "--enable-leader-election=false",
            "--metrics-addr=:1",
            "--health-addr=:2",
        ]);
        assert!(!args.process.leader_elect);
        assert_eq!(args.process.metrics_bind_address, ":1".parse().unwrap());
        assert_eq!(
            args.process.health_probe_bind_address,
            ":2".parse().unwrap()
        );
    }

    #[test]
    fn only_aws_may_be_spelt_in_any_case() {
        assert_eq!(marketplace(""), Ok(None));
        assert_eq!(
            marketplace("controlplane"),
            Ok(Some(MarketplaceType::Offline))
        );
        for text in ["aws", "AWS", "Aws"] {
            assert_eq!(marketplace(text), Ok(Some(MarketplaceType::Aws)));
        }
        for text in ["ControlPlane", "controlplane-aws", "gcp", " aws"] {
            assert!(marketplace(text).is_err(), "{text}");
        }
    }
}
