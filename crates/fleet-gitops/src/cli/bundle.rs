//! `bundle DIR`: prints the Bundles of a directory, with no cluster.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use build_pool::{Disk, Pool};
use bundle_builder::{BuildError, Built, Bundler, HelmAccess, Workspace};
use fleet_bundle::{Bundle, Directory, EmptyPath};
use git_remote::ProxySettings;
use operator_core::manifest::{self, ManifestError};
use serde_json::{Value, json};

use crate::api::{GitRepo, GitRepoSpec};
use crate::args::{BundleArgs, Format};
use crate::builder;
use crate::credentials::{BadSecret, Credentials, decode, helm_access};

/// For downloads and results, in the system's temporary directory.
const CACHE_BYTES: u64 = 4 << 30;

/// Why nothing was printed.
#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("the manifest has no object of kind GitRepo")]
    NoGitRepo,
    #[error("the manifest is invalid:\n  {}", .0.join("\n  "))]
    Invalid(Vec<String>),
    #[error(transparent)]
    Proxy(#[from] git_remote::Error),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Secret(#[from] BadSecret),
    #[error("{0}")]
    EmptyPath(EmptyPath),
    #[error("--strict allows no warning")]
    Warned,
    #[error("cannot print the Bundles: {0}")]
    Print(io::Error),
}

pub async fn run(args: &BundleArgs) -> Result<(), BundleError> {
    fs::read_dir(&args.directory).map_err(unreadable(&args.directory))?;
    let repos = args.gitrepos()?;
    let disk = Disk::open(&env::temp_dir(), CACHE_BYTES).map_err(git_remote::Error::cache)?;
    let ticket = Pool::new(disk, NonZeroUsize::MIN).ticket("");
    let bundler = Bundler::new(&ProxySettings::from_env(), None, CACHE_BYTES)?;
    let mut all = Vec::new();
    for mut repo in repos {
        repo.metadata
            .namespace
            .get_or_insert_with(|| "fleet-local".into());
        let (mut options, access) = (builder::options(&repo, ""), args.access(&repo.spec)?);
        options.image_scans = true;
        let workspace = Workspace::new(ticket.clone(), Arc::new(Directory::new(&args.directory)));
        let built = bundler
            .build(workspace, &Arc::new(options), &access)
            .await?;
        all.extend(check(built, args.strict)?);
    }
    match print(&all, args.output) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(BundleError::Print(error)),
        _ => Ok(()),
    }
}

/// Prints the warnings, and fails for what would stall a GitRepo.
fn check(Built { bundles, build }: Built, is_strict: bool) -> Result<Vec<Bundle>, BundleError> {
    // Without a cluster nothing can be pruned, so a path that would only hold up pruning is just a
    // warning, unless no Bundle was built at all.
    let is_error = |path: &EmptyPath| bundles.is_empty() || path.is_error([""; 0]);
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
    let bundles: io::Result<_> = bundles.iter().map(bundle_builder::Packed::load).collect();
    Ok(bundles.map_err(git_remote::Error::cache)?)
}

impl BundleArgs {
    fn gitrepos(&self) -> Result<Vec<GitRepo>, BundleError> {
        let Some(file) = &self.gitrepo else {
            let spec = GitRepoSpec {
                paths: Some(self.paths.clone()),
                ..Default::default()
            };
            return Ok(vec![GitRepo::new(&self.name, spec)]);
        };
        let mut repos = Vec::new();
        let problems = manifest::read(&manifest::load(file)?, |object| {
            if object["kind"] == "GitRepo" {
                repos.push(manifest::custom_resource(object)?);
            }
            Ok(())
        })?;
        match (problems.is_empty(), repos.is_empty()) {
            (false, _) => Err(BundleError::Invalid(problems)),
            (true, true) => Err(BundleError::NoGitRepo),
            (true, false) => Ok(repos),
        }
    }

    fn access(&self, spec: &GitRepoSpec) -> Result<HelmAccess, BundleError> {
        let ca_bundle = self
            .cacerts_file
            .as_deref()
            .map(|file| fs::read(file).map_err(unreadable(file)));
        let home = env::home_dir().unwrap_or_default();
        let credentials = Credentials {
            rancher_ca: ca_bundle.transpose()?.unwrap_or_default(),
            known_hosts: decode(&fs::read(home.join(".ssh/known_hosts")).unwrap_or_default()),
            ..Credentials::default()
        };
        let mut access = helm_access(spec, &credentials, true)?;
        access.url_regex = self.helm_repo_url_regex.clone().unwrap_or(access.url_regex);
        access.insecure_skip_tls_verify |= self.helm_insecure_skip_tls;
        access.plain_http = self.helm_basic_http;
        let [user, password] =
            ["HELM_USERNAME", "HELM_PASSWORD"].map(|name| env::var(name).unwrap_or_default());
        Ok(access.with_login(&user, &password))
    }
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> BundleError {
    move |cause| BundleError::Read {
        path: path.to_owned(),
        cause,
    }
}

fn print(bundles: &[Bundle], format: Format) -> io::Result<()> {
    let objects = bundles.iter().flat_map(|bundle| {
        let own = [bundle.manifest()]
            .into_iter()
            .chain(bundle.values_secret(None));
        own.chain(bundle.image_scan_manifests())
    });
    let objects: Vec<Value> = objects.collect();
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
