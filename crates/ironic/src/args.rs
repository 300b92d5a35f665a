//! The command line.

use std::path::PathBuf;

use clap::{Arg, Parser, Subcommand};
use operator_core::flags::{self, ProcessArgs};

use crate::settings::Settings;

/// Installs and upgrades Ironic, the bare-metal provisioning service.
#[derive(Debug, Parser)]
#[command(version, args = ignored_flags(), mut_arg("adopt_secrets", flags::switch))]
pub struct Args {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// Serve only this namespace, which then also holds the Lease; all unless set
    #[arg(long, env = "WATCH_NAMESPACE", value_name = "NAME", value_parser = flags::namespace_or_all)]
    namespace: Option<String>,

    /// Label the Secrets that an Ironic names, and delete them with it
    #[arg(long)]
    pub(crate) adopt_secrets: bool,

    /// Most Ironics worked on at once; 0 for the default of 8
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub(crate) controller_concurrency: usize,

    /// Upstream's way to ask for debug logs.
    #[arg(long, hide = true)]
    zap_log_level: Option<String>,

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
}

/// Upstream's flags for its webhook and its logger, so that its Deployment's arguments still work.
fn ignored_flags() -> Vec<Arg> {
    let hidden = |name: &'static str| Arg::new(name).long(name).hide(true);
    let with_value = [
        "webhook-port",
        "tls-min-version",
        "tls-max-version",
        "tls-cipher-suites",
        "zap-encoder",
        "zap-stacktrace-level",
        "zap-time-encoding",
    ];
    let mut flags = Vec::from(with_value.map(hidden));
    flags.push(hidden("zap-devel").num_args(0..=1).require_equals(true));
    flags
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Gate;
    use crate::version::Version;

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
        assert_eq!(args.settings.ironic_version, Version::Latest);
    }

    #[test]
    fn settings_may_follow_the_render_command() {
        let args = parse("operator render a.yaml --feature-gates=HighAvailability=true").unwrap();
        assert!(args.settings.is_on(Gate::HighAvailability));
        let args = parse("operator render --no-service-account-token a.yaml").unwrap();
        assert!(args.settings.no_service_account_token);
    }

    #[test]
    fn a_bad_value_names_its_setting() {
        for flag in ["--ironic-version", "--feature-gates", "--namespace"] {
            let error = parse(&format!("operator {flag}=A,38")).unwrap_err();
            assert!(error.to_string().contains(flag), "{error}");
        }
    }
}
