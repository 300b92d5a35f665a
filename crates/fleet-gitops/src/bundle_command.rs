//! `bundle DIR`: prints the Bundles of a directory, with no cluster.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use clap::ValueEnum;
use fleet_bundle::{Bundle, Directory, Unsupported};
use git_remote::ProxySettings;
use operator_core::flags::dns_subdomain;
use serde_json::{Value, json};

use crate::api::{GitRepo, GitRepoSpec};
use crate::charts::{self, BuildError, Built, Bundler, HelmAccess};

/// What the binary does in place of running the operator.
#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print the Bundles and values Secrets that a directory gives; needs no cluster
    Bundle(BundleArgs),
}

#[derive(Debug, clap::Args)]
#[command(after_help = "Helm credentials come from $HELM_USERNAME and $HELM_PASSWORD.")]
pub struct BundleArgs {
    /// The repository's root
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    /// A GitRepo manifest to take the name, paths, targets and other settings from
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "paths"])]
    gitrepo: Option<PathBuf>,

    /// The GitRepo's name, which starts each Bundle's
    #[arg(long, value_parser = dns_subdomain, default_value = "repo")]
    name: String,

    /// A directory or glob to search, as in spec.paths; repeat it for several
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,

    /// Helm credentials go only to chart sources that start with a match
    #[arg(long, value_name = "REGEX")]
    helm_repo_url_regex: Option<String>,

    /// PEM certificates to trust for chart hosts, beside the system's
    #[arg(long, value_name = "FILE")]
    cacerts_file: Option<PathBuf>,

    /// Accept any TLS certificate from chart hosts
    #[arg(long)]
    helm_insecure_skip_tls: bool,

    /// Reach OCI registries over plain HTTP
    #[arg(long)]
    helm_basic_http: bool,

    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    /// One document an object
    Yaml,
    /// One List
    Json,
}

/// Why nothing was printed.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Proxy(#[from] git_remote::Error),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error("only Fleet's Job can build this, because {0}")]
    NeedsJob(Unsupported),
    #[error("cannot print the Bundles: {0}")]
    Print(io::Error),
}

pub async fn run(args: &BundleArgs) -> Result<(), BundleError> {
    fs::read_dir(&args.directory).map_err(unreadable(&args.directory))?;
    let repo = args.gitrepo()?;
    let (options, access) = (charts::options(&repo, ""), args.access(&repo.spec)?);
    let tree = Arc::new(Directory::new(&args.directory));
    let builder = Bundler::new(&ProxySettings::from_env(), None, NonZeroUsize::MIN)?;
    let bundles = match builder.build(tree, options, &access).await? {
        Built::Bundles(bundles) => bundles,
        Built::NeedsJob(why) => return Err(BundleError::NeedsJob(why)),
    };
    match print(&bundles, args.output) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(BundleError::Print(error)),
        _ => Ok(()),
    }
}

impl BundleArgs {
    fn gitrepo(&self) -> Result<GitRepo, BundleError> {
        let mut repo = if let Some(file) = &self.gitrepo {
            let text = fs::read_to_string(file).map_err(unreadable(file))?;
            // A snippet could show the password in spec.repo.
            let options = serde_saphyr::options! { with_snippet: false };
            serde_saphyr::from_str_with_options(&text, options)
                .map_err(|error| unreadable(file)(io::Error::other(error.to_string())))?
        } else {
            GitRepo::new(
                &self.name,
                GitRepoSpec {
                    paths: Some(self.paths.clone()),
                    ..Default::default()
                },
            )
        };
        repo.metadata.name.get_or_insert_with(|| self.name.clone());
        repo.metadata
            .namespace
            .get_or_insert_with(|| "fleet-local".into());
        Ok(repo)
    }

    fn access(&self, spec: &GitRepoSpec) -> Result<HelmAccess, BundleError> {
        let ca_bundle = self
            .cacerts_file
            .as_deref()
            .map(|file| fs::read(file).map_err(unreadable(file)));
        let mut access = HelmAccess::of(spec, None, &ca_bundle.transpose()?.unwrap_or_default());
        access.url_regex = self.helm_repo_url_regex.clone().unwrap_or(access.url_regex);
        access.insecure_skip_tls_verify |= self.helm_insecure_skip_tls;
        access.plain_http = self.helm_basic_http;
        let [user, password] =
            ["HELM_USERNAME", "HELM_PASSWORD"].map(|name| env::var_os(name).unwrap_or_default());
        Ok(access.with_login(user.as_encoded_bytes(), password.as_encoded_bytes()))
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> BundleError {
    move |cause| BundleError::Read {
        path: path.to_owned(),
        cause,
    }
}

fn print(bundles: &[Bundle], format: Format) -> io::Result<()> {
    let objects = bundles
        .iter()
        .flat_map(|bundle| [Some(bundle.manifest()), bundle.values_secret(None)]);
    let objects: Vec<Value> = objects.flatten().collect();
    let mut stdout = io::stdout().lock();
    match format {
        Format::Json => writeln!(
            stdout,
            "{:#}",
            json!({ "apiVersion": "v1", "kind": "List", "items": objects })
        )?,
        Format::Yaml => {
            for object in objects {
                write!(
                    stdout,
                    "---\n{}",
                    serde_saphyr::to_string(&object).map_err(io::Error::other)?
                )?;
            }
        }
    }
    stdout.flush()
}
