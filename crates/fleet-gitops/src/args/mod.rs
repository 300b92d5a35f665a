//! Flags and variables: Fleet's own, under their names and defaults, and a few more.

mod commands;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use operator_core::flags::{
    BindAddress, InvalidAddress, InvalidName, ProcessArgs, dns_label, duration, positive_duration,
    switch,
};
use operator_core::http::Certificate;

use self::commands::DEFAULT_NAMESPACE;
pub use self::commands::{BundleArgs, Command, DiffArgs, DiffFormat, Format};
use crate::api::Shard;

const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "PROXY_CA_BUNDLE"];

/// Follows Git repositories for Fleet, and turns each new commit into Bundles.
#[derive(Debug, Parser)]
#[command(
    version,
    mut_arg("leader_elect", |arg| arg.default_value("true")),
    mut_arg("leader_elect_lease_duration", |arg| arg.env("CATTLE_ELECTION_LEASE_DURATION").default_value("30s")),
    mut_arg("leader_elect_renew_deadline", |arg| arg.env("CATTLE_ELECTION_RENEW_DEADLINE").default_value("25s")),
    mut_arg("leader_elect_retry_period", |arg| arg.env("CATTLE_ELECTION_RETRY_PERIOD").default_value("10s")),
    mut_arg("metrics_bind_address", |arg| arg.default_value(":8081")),
    mut_arg("health_probe_bind_address", |arg| arg.default_value(":8082")),
    mut_arg("disable_metrics", switch),
    mut_arg("insecure_skip_host_key_checks", switch),
    mut_arg("allow_unsigned_webhooks", switch),
    mut_arg("imagescan_enabled", switch),
    mut_arg("oci_storage", |arg| switch(arg).default_value("true")),
    mut_arg("debug", switch)
)]
pub struct Args {
    /// Accepted because Fleet's chart passes it
    #[arg(value_name = "gitjob", value_parser = ["gitjob"], hide_possible_values = true)]
    subcommand: Option<String>,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,

    /// Fleet's own namespace, for the Lease and shared settings; $NAMESPACE replaces the default
    #[arg(long, value_parser = dns_label, default_value = DEFAULT_NAMESPACE)]
    namespace: String,

    /// Handle only GitRepos with this fleet.cattle.io/shard-ref label, not those without one
    #[arg(long, value_name = "ID", default_value = "", hide_default_value = true)]
    shard_id: String,

    /// Node selector for this shard's Jobs, as a JSON object
    #[arg(long, value_name = "JSON", value_parser = string_map)]
    shard_node_selector: Option<BTreeMap<String, String>>,

    /// Reconciles that run at once
    #[arg(
        long,
        value_name = "COUNT",
        env = "GITREPO_RECONCILER_WORKERS",
        default_value = "16"
    )]
    workers: NonZeroUsize,

    /// Time after which a GitRepo is reconciled even if nothing happened
    #[arg(long, value_name = "DURATION", env = "GITREPO_SYNC_PERIOD", value_parser = positive_duration, default_value = "10h")]
    sync_period: Duration,

    /// Accept any SSH host key, when polling and when cloning
    #[arg(long)]
    insecure_skip_host_key_checks: bool,

    /// Where to receive webhooks: host:port, :port, or 0 for off
    #[arg(long, value_name = "ADDRESS", default_value = ":8080")]
    listen: BindAddress,

    /// Serve webhooks over TLS, with this folder's tls.crt and tls.key, which may change at any time
    #[arg(long, value_name = "DIR", value_parser = Certificate::load)]
    webhook_cert_dir: Option<Certificate>,

    /// Take deliveries from anyone for GitRepos that no webhook Secret guards
    #[arg(long)]
    allow_unsigned_webhooks: bool,

    /// How long to keep asking a remote for a commit that a webhook announced
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "5m")]
    webhook_stale_timeout: Duration,

    /// The address of Jaeger's UI, for the link from a commit status to the commit's trace
    #[arg(long, value_name = "URL", value_parser = web_page)]
    trace_url: Option<String>,

    /// What turns a commit into Bundles
    #[arg(long, value_name = "BUILDER", value_enum, default_value = "native")]
    bundle_builder: BundleBuilder,

    /// Where builds keep Git objects, charts and results. All of it may be lost at any time [default: the system's temporary directory]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// How much the cache may hold, in Mi or Gi. One repository may take half
    #[arg(long, value_name = "SIZE", value_parser = size, default_value = "4Gi")]
    cache_size: u64,

    /// Image with Fleet's command-line tool, for the Jobs; by default that of the Deployment fleet-controller
    #[arg(long, value_name = "IMAGE")]
    gitjob_image: Option<String>,

    /// Most Jobs that run at once; 0 for no limit
    #[arg(long, value_name = "COUNT", default_value = "0")]
    max_running_jobs: usize,

    /// Time after which an unfinished Job fails; 0 for no limit
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "0")]
    job_timeout: Duration,

    /// Time before a failed build's first retry; it then doubles, up to 30m
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "10s")]
    job_retry_delay: Duration,

    /// Create the ImageScans that fleet.yaml asks for, and delete them with their GitRepo
    #[arg(long, env = "IMAGESCAN_ENABLED")]
    imagescan_enabled: bool,

    /// Store Bundle contents in an OCI registry, for GitRepos that have a Secret for one
    #[arg(long, env = "OCI_STORAGE")]
    oci_storage: bool,

    /// Attempts that a Job makes when its writes conflict
    #[arg(
        long,
        value_name = "COUNT",
        env = "FLEET_APPLY_CONFLICT_RETRIES",
        default_value = "1"
    )]
    apply_conflict_retries: u32,

    /// Native builds that compute at once, or Bundles that one Job builds at once
    #[arg(
        long,
        value_name = "COUNT",
        env = "FLEET_BUNDLE_CREATION_MAX_CONCURRENCY",
        default_value = "4"
    )]
    bundle_creation_max_concurrency: u32,

    /// Serve no metrics
    #[arg(long)]
    disable_metrics: bool,

    /// Log in detail, and have Jobs do so
    #[arg(long)]
    debug: bool,

    /// Accepted because Fleet's chart passes it; has no effect
    #[arg(long, value_name = "LEVEL", default_value = "0")]
    debug_level: u32,

    #[command(flatten)]
    process: ProcessArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum BundleBuilder {
    /// Fleet's own Job, in a pod for each commit
    Job,
    /// The operator itself
    Native,
}

/// Parses `--trace-url`. It appears in commit statuses, which may be public, so it must hold no
/// login.
fn web_page(text: &str) -> Result<String, &'static str> {
    let url = url::Url::parse(text).ok().filter(|url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().is_none()
    });
    url.map(|url| url.as_str().trim_end_matches('/').to_owned())
        .ok_or("expected a URL without a login or a query, such as https://jaeger.example.com")
}

fn string_map(text: &str) -> Result<BTreeMap<String, String>, &'static str> {
    match text.trim() {
        "" => Ok(BTreeMap::new()),
        json => serde_json::from_str(json).or(Err(
            r#"expected a JSON object of strings, such as {"pool":"east"}"#,
        )),
    }
}

/// A variable is malformed.
#[derive(Debug, thiserror::Error)]
pub enum BadVariable {
    #[error("invalid NAMESPACE")]
    Namespace(#[source] InvalidName),
    #[error("invalid GITOPS_METRICS_BIND_ADDRESS")]
    MetricsAddress(#[source] InvalidAddress),
}

/// What the settings contribute to every Job.
#[derive(Clone, Debug, Default)]
pub struct JobSettings {
    pub image: Option<String>,
    pub debug: bool,
    pub image_scan: bool,
    pub oci_storage: bool,
    pub strict_host_keys: bool,
    pub conflict_retries: u32,
    pub bundle_concurrency: u32,
    pub timeout: Option<Duration>,
    pub shard_node_selector: BTreeMap<String, String>,
    /// The proxy variables that are set, by name.
    pub proxy: Vec<(&'static str, String)>,
}

/// The settings in force.
#[derive(Debug)]
pub struct Settings {
    pub process: ProcessArgs,
    pub namespace: String,
    pub shard: Shard,
    pub workers: usize,
    pub sync_period: Duration,
    pub listen: BindAddress,
    pub certificate: Option<Certificate>,
    pub allow_unsigned_webhooks: bool,
    pub webhook_stale_timeout: Duration,
    pub trace_url: Option<String>,
    pub bundle_builder: BundleBuilder,
    pub cache_dir: PathBuf,
    pub cache_size: u64,
    pub max_running_jobs: Option<NonZeroUsize>,
    pub job_retry_delay: Duration,
    pub job: JobSettings,
}

impl Settings {
    /// Applies the environment variables that clap cannot handle, because a flag does not always
    /// win over them.
    pub fn new(
        mut args: Args,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, BadVariable> {
        let non_empty = |name| variable(name).filter(|value| !value.is_empty());
        if let Some(namespace) =
            non_empty("NAMESPACE").filter(|_| args.namespace == DEFAULT_NAMESPACE)
        {
            args.namespace = dns_label(&namespace).map_err(BadVariable::Namespace)?;
        }
        if args.disable_metrics {
            args.process.metrics_bind_address = BindAddress::OFF;
        } else if let Some(address) = non_empty("GITOPS_METRICS_BIND_ADDRESS") {
            args.process.metrics_bind_address =
                address.parse().map_err(BadVariable::MetricsAddress)?;
        }
        Ok(Self {
            process: args.process,
            namespace: args.namespace,
            shard: Shard(args.shard_id),
            workers: args.workers.get(),
            sync_period: args.sync_period,
            listen: args.listen,
            certificate: args.webhook_cert_dir,
            allow_unsigned_webhooks: args.allow_unsigned_webhooks,
            webhook_stale_timeout: args.webhook_stale_timeout,
            trace_url: args.trace_url,
            bundle_builder: args.bundle_builder,
            cache_dir: args.cache_dir.unwrap_or_else(std::env::temp_dir),
            cache_size: args.cache_size,
            max_running_jobs: NonZeroUsize::new(args.max_running_jobs),
            job_retry_delay: args.job_retry_delay,
            job: JobSettings {
                image: args.gitjob_image.filter(|image| !image.is_empty()),
                debug: args.debug,
                image_scan: args.imagescan_enabled,
                oci_storage: args.oci_storage,
                strict_host_keys: !args.insecure_skip_host_key_checks,
                conflict_retries: args.apply_conflict_retries,
                bundle_concurrency: args.bundle_creation_max_concurrency,
                timeout: Some(args.job_timeout).filter(|timeout| !timeout.is_zero()),
                shard_node_selector: args.shard_node_selector.unwrap_or_default(),
                proxy: PROXY_VARIABLES
                    .into_iter()
                    .filter_map(|name| Some((name, variable(name)?)))
                    .collect(),
            },
        })
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let bytes = [("Mi", 1 << 20), ("Gi", 1 << 30)]
        .into_iter()
        .find_map(|(unit, bytes)| {
            text.strip_suffix(unit)?
                .parse::<u64>()
                .ok()?
                .checked_mul(bytes)
        });
    bytes
        .filter(|bytes| *bytes > 0)
        .ok_or("write a whole number above zero and Mi or Gi, such as 4Gi")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(flags: &[&str], variables: &[(&str, &str)]) -> Settings {
        let args = Args::try_parse_from(["operator"].iter().chain(flags)).unwrap();
        let variables: BTreeMap<_, _> = variables.iter().copied().collect();
        Settings::new(args, |name| {
            variables.get(name).map(|&value| value.to_owned())
        })
        .unwrap()
    }

    #[test]
    fn builds_are_native_unless_a_job_is_asked_for() {
        assert_eq!(settings(&[], &[]).bundle_builder, BundleBuilder::Native);
    }

    #[test]
    fn the_defaults_are_fleets() {
        let settings = settings(&[], &[]);
        assert_eq!(settings.namespace, "cattle-fleet-system");
        assert_eq!(settings.listen.to_string(), ":8080");
        assert_eq!(settings.process.metrics_bind_address.to_string(), ":8081");
        assert!(settings.process.leader_elect);
        assert!(
            settings.job.strict_host_keys && settings.job.oci_storage && !settings.job.image_scan
        );
    }

    #[test]
    fn the_namespace_variable_yields_only_to_a_flag_that_is_not_the_default() {
        let variables = [("NAMESPACE", "from-variable")];
        assert_eq!(
            settings(&["--namespace=cattle-fleet-system"], &variables).namespace,
            "from-variable"
        );
        assert_eq!(
            settings(&["--namespace=from-flag"], &variables).namespace,
            "from-flag"
        );
    }

    #[test]
    fn the_metrics_variable_wins_over_the_flag_unless_metrics_are_off() {
        let variables = [("GITOPS_METRICS_BIND_ADDRESS", ":2")];
        let address = |flag| {
            settings(&[flag], &variables)
                .process
                .metrics_bind_address
                .to_string()
        };
        assert_eq!(address("--metrics-bind-address=:1"), ":2");
        assert_eq!(address("--disable-metrics"), "0");
    }

    #[test]
    fn proxy_variables_are_handed_to_jobs_even_when_empty() {
        let settings = settings(&[], &[("HTTPS_PROXY", "http://proxy"), ("NO_PROXY", "")]);
        assert_eq!(
            settings.job.proxy,
            [
                ("HTTPS_PROXY", "http://proxy".into()),
                ("NO_PROXY", String::new())
            ]
        );
    }
}
