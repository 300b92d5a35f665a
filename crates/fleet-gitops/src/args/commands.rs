//! The subcommands, which run in place of the operator.

use std::path::PathBuf;

use clap::ValueEnum;
use operator_core::flags::{dns_label, dns_subdomain};

pub(super) const DEFAULT_NAMESPACE: &str = "cattle-fleet-system";

/// What the binary does in place of running the operator.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print the Bundles and values Secrets that a directory gives; needs no cluster
    Bundle(Box<BundleArgs>),
    /// Show what building live GitRepos would create, change and prune; writes nothing
    Diff(Box<DiffArgs>),
    /// Print a JSON Schema of fleet.yaml
    Schema,
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Helm credentials come from $HELM_USERNAME and $HELM_PASSWORD.")]
pub struct BundleArgs {
    /// The repository's root
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,

    /// A manifest whose GitRepos give the names, paths, targets and other settings
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "paths"])]
    pub gitrepo: Option<PathBuf>,

    /// The GitRepo's name, which starts each Bundle's
    #[arg(long, value_parser = dns_subdomain, default_value = "repo")]
    pub name: String,

    /// A directory or glob to search, as in spec.paths; repeat it for several
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Vec<String>,

    /// Helm credentials go only to chart sources that start with a match that covers their host and port
    #[arg(long, value_name = "REGEX")]
    pub helm_repo_url_regex: Option<String>,

    /// PEM certificates to trust for chart hosts, beside the system's
    #[arg(long, value_name = "FILE")]
    pub cacerts_file: Option<PathBuf>,

    /// Accept any TLS certificate from chart hosts
    #[arg(long)]
    pub helm_insecure_skip_tls: bool,

    /// Reach OCI registries over plain HTTP
    #[arg(long)]
    pub helm_basic_http: bool,

    /// Fail on any warning, such as an unknown key in fleet.yaml
    #[arg(long)]
    pub strict: bool,

    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value = "yaml")]
    pub output: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    /// One document an object
    Yaml,
    /// One List
    Json,
}

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It exits with 0 if nothing would change, 1 if something would, and 2 if a GitRepo would stall or the command failed."
)]
pub struct DiffArgs {
    /// One GitRepo; all of the namespace unless given
    #[arg(value_parser = dns_subdomain, conflicts_with = "all_namespaces")]
    pub name: Option<String>,

    /// The GitRepos' namespace; the context's unless given
    #[arg(short, long, value_parser = dns_label)]
    pub namespace: Option<String>,

    /// Take the GitRepos of every namespace
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    pub all_namespaces: bool,

    /// Build this branch, tag or whole commit hash, in place of the one that is followed
    #[arg(long, value_name = "REF")]
    pub revision: Option<String>,

    /// Build this checkout of the repository, in place of a commit
    #[arg(long, value_name = "DIR", conflicts_with = "revision")]
    pub dir: Option<PathBuf>,

    /// How to print the differences
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value = "text")]
    pub output: DiffFormat,

    /// Fleet's own namespace, which has the shared SSH host keys
    #[arg(long, value_name = "NAMESPACE", value_parser = dns_label, default_value = DEFAULT_NAMESPACE)]
    pub fleet_namespace: String,

    /// The kubeconfig; that of $KUBECONFIG or the home directory unless given
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum DiffFormat {
    /// Files as a unified diff
    Text,
    /// One array, with an entry for each GitRepo
    Json,
}
