//! `bundle DIR`: prints the Bundles of a directory, with no cluster.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use chart_client::{BuildError, Built, Bundler, HelmAccess};
use fleet_bundle::{Build, Bundle, Directory, EmptyPath, Unsupported};
use git_remote::ProxySettings;
use serde_json::{Value, json};

use crate::api::{GitRepo, GitRepoSpec};
use crate::args::{BundleArgs, Format};
use crate::{builder, credentials};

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
    #[error("{0}")]
    EmptyPath(EmptyPath),
    #[error("--strict allows no warning")]
    Warned,
    #[error("cannot print the Bundles: {0}")]
    Print(io::Error),
}

pub async fn run(args: &BundleArgs) -> Result<(), BundleError> {
    fs::read_dir(&args.directory).map_err(unreadable(&args.directory))?;
    let repo = args.gitrepo()?;
    let (options, access) = (builder::options(&repo, ""), args.access(&repo.spec)?);
    let tree = Arc::new(Directory::new(&args.directory));
    let bundler = Bundler::new(&ProxySettings::from_env(), None, NonZeroUsize::MIN)?;
    let build = match bundler.build(tree, options, &access).await? {
        Built::Bundles(build) => build,
        Built::NeedsJob(why) => return Err(BundleError::NeedsJob(why)),
    };
    match print(&check(build, args.strict)?, args.output) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(BundleError::Print(error)),
        _ => Ok(()),
    }
}

/// Prints the warnings, and fails for what would stall a GitRepo.
fn check(build: Build, is_strict: bool) -> Result<Vec<Bundle>, BundleError> {
    // With no cluster there is nothing to prune, so only a result without any Bundle is worse.
    let is_error = |path: &EmptyPath| build.bundles.is_empty() || path.is_error([""; 0]);
    if let Some(path) = build.empty_paths.iter().find(|path| is_error(path)) {
        return Err(BundleError::EmptyPath(path.clone()));
    }
    let empty = build.empty_paths.iter().map(ToString::to_string);
    let warnings = build.warnings.iter().map(ToString::to_string);
    let warnings: Vec<_> = warnings.chain(empty).collect();
    for warning in &warnings {
        writeln!(io::stderr(), "Warning: {warning}").map_err(BundleError::Print)?;
    }
    if is_strict && !warnings.is_empty() {
        return Err(BundleError::Warned);
    }
    Ok(build.bundles)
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
        let mut access =
            credentials::helm_access(spec, None, &ca_bundle.transpose()?.unwrap_or_default());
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
