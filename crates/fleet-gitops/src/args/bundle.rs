//! The subcommands, which run in place of the operator.

use std::path::PathBuf;

use clap::ValueEnum;
use operator_core::flags::dns_subdomain;

/// What the binary does in place of running the operator.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print the Bundles and values Secrets that a directory gives; needs no cluster
    Bundle(Box<BundleArgs>),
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
