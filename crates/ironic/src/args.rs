//! The command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, Subcommand};
use operator_core::flags::{self, ProcessArgs};

use crate::settings::Settings;

/// Installs and upgrades Ironic, the bare-metal provisioning service.
#[derive(Debug, Parser)]
#[command(version, mut_arg("adopt_secrets", flags::switch))]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// Serve only this namespace, which then also holds the Lease; all unless set
    #[arg(long, env = "WATCH_NAMESPACE", value_name = "NAME", value_parser = flags::namespace_or_all)]
    namespace: Option<String>,

    /// Label the Secrets that an Ironic names, whoever made them, and delete its API, TLS and CA Secrets with it
    #[arg(long, global = true)]
    pub(crate) adopt_secrets: bool,

    /// How long a restart may wait for BareMetalHosts that are being worked on; 0 for never
    #[arg(long, value_name = "DURATION", value_parser = flags::duration, default_value = "1h")]
    pub(crate) restart_wait: Duration,

    /// Most Ironics worked on at once; 0 for the default of 8
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub(crate) controller_concurrency: usize,

    /// Upstream's way to ask for debug logs.
    #[arg(long, hide = true)]
    zap_log_level: Option<String>,

    #[command(flatten)]
    upstream_only: UpstreamOnly,

    #[command(flatten)]
    pub(crate) process: ProcessArgs,

    #[command(flatten)]
    pub(crate) settings: Settings,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Print the objects for the Ironics in a manifest, or their violations. Needs no cluster
    Render {
        /// A YAML or JSON file, or - for standard input
        file: PathBuf,
    },
}

impl Args {
    pub(crate) fn debug(&self) -> bool {
        self.zap_log_level.as_deref() == Some("debug")
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    /// The flags that were given and have no effect.
    pub(crate) fn ignored(&self) -> impl Iterator<Item = &'static str> {
        let given = &self.upstream_only;
        let log_level = self.zap_log_level.as_ref().filter(|_| !self.debug());
        let flags = [
            ("webhook-port", given.webhook_port.as_ref()),
            ("tls-min-version", given.tls_min_version.as_ref()),
            ("tls-max-version", given.tls_max_version.as_ref()),
            ("tls-cipher-suites", given.tls_cipher_suites.as_ref()),
            ("zap-devel", given.zap_devel.as_ref()),
            ("zap-encoder", given.zap_encoder.as_ref()),
            ("zap-log-level", log_level),
            ("zap-stacktrace-level", given.zap_stacktrace_level.as_ref()),
            ("zap-time-encoding", given.zap_time_encoding.as_ref()),
        ];
        let flags = flags.into_iter();
        flags.filter_map(|(name, value)| value.map(|_| name))
    }
}

// Upstream's flags for its webhook and its logger, so that its Deployment's arguments still work.
#[derive(Debug, clap::Args)]
struct UpstreamOnly {
    #[arg(long, hide = true)]
    webhook_port: Option<String>,
    #[arg(long, hide = true)]
    tls_min_version: Option<String>,
    #[arg(long, hide = true)]
    tls_max_version: Option<String>,
    #[arg(long, hide = true)]
    tls_cipher_suites: Option<String>,
    #[arg(long, hide = true)]
    zap_encoder: Option<String>,
    #[arg(long, hide = true)]
    zap_stacktrace_level: Option<String>,
    #[arg(long, hide = true)]
    zap_time_encoding: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    zap_devel: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Gate;

    fn parse(line: &str) -> Result<Args, clap::Error> {
        Args::try_parse_from(line.split(' '))
    }

    #[test]
    fn upstreams_arguments_are_accepted() {
        let line = "manager --leader-elect --webhook-port 0 --tls-min-version=TLS13 --zap-devel \
                    --zap-log-level=debug --namespace= --ironic-version= --ironic-image=";
        let args = parse(line).unwrap();
        assert_eq!(args.namespace(), None);
        assert!(args.debug());
        assert_eq!(args.settings.ironic_version.0, None);
        let ignored: Vec<_> = args.ignored().collect();
        assert_eq!(ignored, ["webhook-port", "tls-min-version", "zap-devel"]);
    }

    #[test]
    fn settings_may_follow_the_render_command() {
        let args = parse("operator render a.yaml --feature-gates=HighAvailability=true").unwrap();
        assert!(args.settings.is_on(Gate::HighAvailability));
    }

    #[test]
    fn a_token_is_mounted_only_on_request() {
        let mounts = |line| parse(line).unwrap().settings.mounts_a_token();
        assert!(!mounts("operator"));
        assert!(!mounts("operator render --no-service-account-token a.yaml"));
        assert!(mounts("operator --no-service-account-token=false"));
    }

    #[test]
    fn a_bad_value_names_its_setting() {
        for flag in ["--ironic-version", "--feature-gates", "--namespace"] {
            let error = parse(&format!("operator {flag}=A,38")).unwrap_err();
            assert!(error.to_string().contains(flag), "{error}");
        }
    }
}
