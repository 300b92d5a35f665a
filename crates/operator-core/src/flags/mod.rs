//! The settings that every operator takes, and parsers for its own.

mod address;
mod duration;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod names;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Command, ValueEnum};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub use address::{BindAddress, InvalidAddress};
pub use duration::{InvalidDuration, duration, positive_duration};
pub use names::{InvalidName, dns_label, dns_subdomain, namespace_or_all};

/// Flags common to all operators.
///
/// An operator flattens this into its own `Args`, and restores its upstream's defaults and spellings
/// with `#[command(mut_arg("leader_elect", |arg| arg.default_value("true")))]`.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None, mut_arg("leader_elect", switch))]
pub struct ProcessArgs {
    /// Kubeconfig file; else $KUBECONFIG, the pod's service account, then ~/.kube/config
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// Work only while holding the Lease, so that several replicas can run
    #[arg(long)]
    pub leader_elect: bool,

    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "15s")]
    pub leader_elect_lease_duration: Duration,

    /// How long the leader works without a renewal before it stops
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "10s")]
    pub leader_elect_renew_deadline: Duration,

    /// Time between renewals of the Lease
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "2s")]
    pub leader_elect_retry_period: Duration,

    /// Where to serve /metrics: host:port, :port, or 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    pub metrics_bind_address: BindAddress,

    /// Where to serve /healthz and /readyz: host:port, :port, or 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = ":8081")]
    pub health_probe_bind_address: BindAddress,

    /// Deadline of each request to the API server; a watch silent for four times as long is reopened
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "30s")]
    pub api_timeout: Duration,

    /// Format of the log lines on standard error
    #[arg(long, value_name = "FORMAT", value_enum, default_value = "text")]
    pub log_format: LogFormat,
}

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// One JSON object a line
    Json,
    /// For people
    Text,
}

/// Parses the command line, or ends the process: with 0 after `--help`, `--version` and
/// `crds`, and with 1 after naming a bad setting.
///
/// `crds` lists the operator's CRDs; an operator without any passes `Vec::new`.
pub fn parse<A: clap::Parser>(crds: fn() -> Vec<CustomResourceDefinition>) -> A {
    const CRDS: &str = "crds";
    let print_crds = Command::new(CRDS)
        .long_flag("print-crds")
        .about("Print this operator's CRDs as YAML");
    // As with Go's flags, the last of a repeated flag wins, so that an overlay can append one.
    let mut command = A::command()
        .subcommand(print_crds)
        .subcommand_negates_reqs(true)
        .args_override_self(true);

    let matches = command
        .try_get_matches_from_mut(std::env::args_os())
        .unwrap_or_else(|error| exit(&error));
    if matches.subcommand_name() == Some(CRDS) {
        if let Err(error) = print(&crds()) {
            exit(&command.error(clap::error::ErrorKind::Io, error));
        }
        std::process::exit(0);
    }
    A::from_arg_matches(&matches).unwrap_or_else(|error| exit(&error.format(&mut command)))
}

fn print(crds: &[CustomResourceDefinition]) -> std::io::Result<()> {
    let mut stdout = std::io::stdout().lock();
    for crd in crds {
        let yaml = serde_saphyr::to_string(crd).map_err(std::io::Error::other)?;
        write!(stdout, "---\n{yaml}")?;
    }
    stdout.flush()
}

fn exit(error: &clap::Error) -> ! {
    let printed = error.print().is_ok();
    // The `diff` subcommand exits with 1 when it finds differences, so its errors exit with 2.
    let failure = if std::env::args_os().any(|arg| arg == "diff") {
        2
    } else {
        1
    };
    std::process::exit(if error.use_stderr() || !printed {
        failure
    } else {
        0
    })
}

/// Makes a `bool` field a flag as Go takes it, `--flag` or `--flag=false`, and off by default.
///
/// Use it as `#[command(mut_arg("field", switch))]`.
pub fn switch(arg: Arg) -> Arg {
    arg.action(ArgAction::Set)
        .value_name("BOOL")
        .value_parser(boolean)
        .num_args(0..=1)
        .require_equals(true)
        .default_value("false")
        .default_missing_value("true")
}

/// The text was no boolean.
#[derive(Debug, thiserror::Error)]
#[error("expected true or false")]
pub struct InvalidBoolean;

/// Parses a boolean in any spelling that Go accepts.
pub fn boolean(text: &str) -> Result<bool, InvalidBoolean> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err(InvalidBoolean),
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Debug, Parser)]
    #[command(mut_arg("metrics_bind_address", |arg| arg.default_value("0").alias("metrics-addr")))]
    struct Args {
        #[command(flatten)]
        process: ProcessArgs,
    }

    fn parsed(args: &[&str]) -> Result<ProcessArgs, clap::Error> {
        Args::try_parse_from(["operator"].iter().chain(args)).map(|args| args.process)
    }

    #[test]
    fn leader_elect_takes_an_optional_value() {
        assert!(!parsed(&[]).unwrap().leader_elect);
        assert!(parsed(&["--leader-elect"]).unwrap().leader_elect);
        assert!(!parsed(&["--leader-elect=false"]).unwrap().leader_elect);
    }

    #[test]
    fn an_operator_can_change_defaults_and_add_spellings() {
        let address = |args| parsed(args).unwrap().metrics_bind_address;
        assert_eq!(address(&[]), BindAddress::OFF);
        assert_eq!(address(&["--metrics-addr=:1"]).to_string(), ":1");
    }

    #[test]
    fn a_bad_setting_is_named_with_its_accepted_form() {
        let message = parsed(&["--api-timeout=30"]).unwrap_err().to_string();
        assert!(
            message.contains("--api-timeout") && message.contains("1h30m"),
            "{message}"
        );
    }
}
