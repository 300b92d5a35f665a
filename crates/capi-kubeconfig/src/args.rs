//! The command line. Spellings, and all defaults but the token's source, are
//! cluster-capi-operator's.

use std::time::Duration;

use clap::{Parser, ValueEnum};
use http::Uri;
use operator_core::flags::{
    InvalidName, ProcessArgs, dns_label, dns_subdomain, duration, positive_duration,
};

use crate::renewal::MIN_LIFETIME;

/// Ages are stored in whole seconds, so anything much shorter would rotate without pause.
const MIN_TOKEN_AGE: Duration = Duration::from_secs(5);
/// The API server refuses a longer token lifetime.
const MAX_LIFETIME: Duration = Duration::from_secs(1 << 32);

/// Keeps Cluster API's kubeconfig for its own cluster fresh.
#[derive(Debug, Parser)]
#[command(
    version,
    mut_arg("leader_elect", |arg| arg.default_value("true")),
    mut_arg("leader_elect_lease_duration", |arg| arg.default_value("137s")),
    mut_arg("leader_elect_renew_deadline", |arg| arg.default_value("107s")),
    mut_arg("leader_elect_retry_period", |arg| arg.default_value("26s")),
    mut_arg("health_probe_bind_address", |arg| arg.default_value(":9440").visible_alias("health-addr"))
)]
pub struct Args {
    /// The namespace of the Cluster object; it holds the kubeconfig and the token's source
    #[arg(long, value_parser = dns_label, default_value = "openshift-cluster-api")]
    pub(crate) namespace: String,

    /// The name of the Cluster object; on OpenShift, the infrastructure name unless given
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    pub(crate) cluster_name: Option<String>,

    /// The address in the kubeconfig; the one that this operator uses unless given
    #[arg(long, value_name = "URL", value_parser = server)]
    pub(crate) server: Option<String>,

    /// Where the token comes from; request, unless --token-secret is given
    #[arg(long, value_name = "SOURCE", value_enum)]
    token_source: Option<TokenSource>,

    #[command(flatten)]
    pub(crate) request: RequestArgs,

    #[command(flatten)]
    pub(crate) secret: SecretArgs,

    /// OpenShift: the ClusterOperator to report to; empty for none
    #[arg(long, value_name = "NAME", value_parser = optional_name, default_value = "cluster-api")]
    pub(crate) cluster_operator: String,

    /// OpenShift: how long reconciles must keep failing before the ClusterOperator is Degraded
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "2m")]
    pub(crate) degraded_after: Duration,

    /// OpenShift: the version to report in the ClusterOperator
    #[arg(long, value_name = "VERSION", env = "RELEASE_VERSION")]
    pub(crate) release_version: Option<String>,

    #[command(flatten)]
    pub(crate) process: ProcessArgs,
}

#[derive(Debug, PartialEq, Parser)]
pub struct RequestArgs {
    /// request: the ServiceAccount that the kubeconfig acts as
    #[arg(long, value_name = "NAME", value_parser = dns_subdomain, default_value = "capi-kubeconfig")]
    pub(crate) service_account: String,

    /// request: the ConfigMap whose ca.crt verifies the server
    #[arg(long, value_name = "NAME", value_parser = dns_subdomain, default_value = "kube-root-ca.crt")]
    pub(crate) ca_config_map: String,

    /// request: the lifetime to ask for, at least 10m; the API server may grant less
    #[arg(long, value_name = "DURATION", value_parser = lifetime, default_value = "1h")]
    pub(crate) token_lifetime: Duration,

    /// request: the share of the granted lifetime after which a token is replaced
    #[arg(long, value_name = "FRACTION", value_parser = fraction, default_value = "0.5")]
    pub(crate) token_renew_at: f64,
}

#[derive(Debug, PartialEq, Parser)]
#[expect(
    clippy::struct_field_names,
    reason = "the names are those of the flags"
)]
pub struct SecretArgs {
    /// secret: the service-account token Secret; either of OpenShift's names unless given
    #[arg(long, value_name = "NAME", value_parser = dns_subdomain)]
    token_secret: Option<String>,

    /// secret: the age at which it is rotated
    #[arg(long, value_name = "DURATION", value_parser = max_age, default_value = "30m")]
    pub(crate) token_max_age: Duration,

    /// secret: how it is rotated
    #[arg(long, value_name = "METHOD", value_enum, default_value = "clear")]
    pub(crate) token_rotation: Rotation,

    /// secret: how long it may be missing or empty before that counts as a failure
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "10m")]
    pub(crate) token_wait: Duration,
}

impl Args {
    pub(crate) fn token_source(&self) -> TokenSource {
        self.token_source.unwrap_or(match self.secret.token_secret {
            Some(_) => TokenSource::Secret,
            None => TokenSource::Request,
        })
    }

    /// A warning if a setting of the token source that is not in use differs from its default.
    pub(crate) fn ignored(&self) -> Option<&'static str> {
        match self.token_source() {
            TokenSource::Request => (self.secret != SecretArgs::parse_from([""])).then_some(
                "--token-secret, --token-max-age, --token-rotation and --token-wait are ignored \
                 without --token-source=secret",
            ),
            TokenSource::Secret => (self.request != RequestArgs::parse_from([""])).then_some(
                "--service-account, --ca-config-map, --token-lifetime and --token-renew-at are \
                 ignored without --token-source=request",
            ),
        }
    }
}

impl SecretArgs {
    /// The token Secrets to try, in order. There are two defaults because OpenShift renamed the
    /// Secret.
    pub fn token_secrets(&self) -> Vec<&str> {
        match &self.token_secret {
            Some(given) => vec![given],
            None => vec!["capi-controllers-token", "cluster-capi-operator-secret"],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TokenSource {
    /// Short-lived tokens from the TokenRequest API, which overlap
    Request,
    /// A service-account token Secret, which never expires and is briefly dead at each rotation
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Rotation {
    /// Empty it, and Kubernetes refills it
    Clear,
    /// Delete it, and OpenShift's Cluster Version Operator recreates it
    Delete,
}

/// Parses a cluster's name, which must be valid both in a Secret's name and as a label value.
pub fn cluster_name(text: &str) -> Result<String, &'static str> {
    dns_subdomain(text)
        .ok()
        .filter(|name| name.len() <= 63)
        .ok_or("expected 1 to 63 of a-z, 0-9, '-' and '.', with a letter or digit at each end")
}

/// Spells the port out, as Go's in-cluster configuration does and kube's does not.
pub fn server(text: &str) -> Result<String, &'static str> {
    const FORM: &str = "expected https://HOST[:PORT][/PATH]";
    let uri: Uri = text.parse().map_err(|_| FORM)?;
    let (authority, host) = uri.authority().zip(uri.host()).ok_or(FORM)?;
    let port = match authority.as_str().strip_prefix(host) {
        Some("") => 443,
        Some(rest) if rest.starts_with(':') && !rest.contains('@') => uri.port_u16().ok_or(FORM)?,
        _ => return Err(FORM),
    };
    if uri.scheme_str() != Some("https") || host.is_empty() || uri.query().is_some() {
        return Err(FORM);
    }
    let path = uri.path().trim_end_matches('/');
    Ok(format!("https://{host}:{port}{path}"))
}

fn optional_name(text: &str) -> Result<String, InvalidName> {
    match text {
        "" => Ok(String::new()),
        _ => dns_subdomain(text),
    }
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    duration(text)
        .ok()
        .filter(|lifetime| (MIN_LIFETIME..=MAX_LIFETIME).contains(lifetime))
        .ok_or("expected a duration from 10m to 136 years, such as 1h or 1h30m")
}

fn max_age(text: &str) -> Result<Duration, &'static str> {
    duration(text)
        .ok()
        .filter(|age| *age >= MIN_TOKEN_AGE)
        .ok_or("expected a duration of at least 5s, such as 30m or 1h30m")
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| *share > 0.0 && *share <= 0.9)
        .ok_or("expected a number above 0 and at most 0.9, such as 0.5")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_cluster_capi_operators() {
        let args = Args::parse_from(["operator"]);
        assert_eq!(args.namespace, "openshift-cluster-api");
        assert_eq!(
            args.secret.token_secrets(),
            ["capi-controllers-token", "cluster-capi-operator-secret"]
        );
        assert_eq!(args.secret.token_max_age, Duration::from_mins(30));
        assert_eq!(args.process.leader_elect_lease_duration.as_secs(), 137);
        let probes = args.process.health_probe_bind_address;
        assert_eq!(probes, ":9440".parse().unwrap());
    }

    #[test]
    fn the_source_is_request_unless_a_flag_asks_for_a_secret() {
        let (request, secret) = (TokenSource::Request, TokenSource::Secret);
        for (flags, source, warns) in [
            ("", request, false),
            ("--token-lifetime=2h", request, false),
            ("--token-secret=a --token-wait=1m", secret, false),
            ("--token-source=secret", secret, false),
            ("--token-source=request --token-secret=a", request, true),
            ("--token-rotation=delete", request, true),
            ("--token-secret=a --service-account=b", secret, true),
        ] {
            let args = Args::parse_from(["operator"].into_iter().chain(flags.split_whitespace()));
            let found = (args.token_source(), args.ignored().is_some());
            assert_eq!(found, (source, warns), "{flags}");
        }
    }

    #[test]
    fn a_server_gets_its_port_and_loses_its_last_slash() {
        for (given, expected) in [
            ("https://172.30.0.1", "https://172.30.0.1:443"),
            ("https://[fd00::1]/", "https://[fd00::1]:443"),
            ("https://[fd00::1]:6443", "https://[fd00::1]:6443"),
            (
                "https://api.example:1/k8s/a/",
                "https://api.example:1/k8s/a",
            ),
        ] {
            assert_eq!(server(given).unwrap(), expected);
        }
    }

    #[test]
    fn a_server_that_cannot_be_given_a_token_is_refused() {
        for given in [
            "",
            "api.example:6443",
            "http://api.example",
            "https://:6443",
            "https://api.example:99999",
            "https://user:password@api.example",
            "https://api:password@api:6443",
            "https://api.example/?a=b",
        ] {
            assert!(server(given).is_err(), "{given}");
        }
    }

    #[test]
    fn values_that_would_leave_a_gap_or_loop_are_refused() {
        for flag in [
            "--token-renew-at=0",
            "--token-renew-at=1",
            "--token-renew-at=NaN",
            "--token-renew-at=50%",
            "--token-lifetime=599s",
            "--token-lifetime=2000000h",
            "--token-max-age=1s",
            "--cluster-name=",
            "--cluster-name=Demo",
        ] {
            assert!(Args::try_parse_from(["operator", flag]).is_err(), "{flag}");
        }
    }
}
