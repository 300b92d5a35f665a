//! What all builds share, and how a GitRepo becomes a build.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use build_pool::{Disk, Pool, Ticket};
use bundle_builder::{Built, Bundler, OciStorage};
use git_remote::{Checkout, CommitId, ProxySettings};
use k8s_openapi::api::core::v1::Secret;

use super::task::{Outcome, Task};
use crate::api::{GitRepo, Text};
use crate::args::{JobSettings, Settings};
use crate::builder::options::options;
use crate::builder::run::Wanted;
use crate::credentials::{BadSecret, helm_access, oci};
use crate::error::Error;

/// Charts and repository indexes may take the cache's size divided by this.
const CHART_CACHE_SHARE: u64 = 8;

#[derive(Clone)]
pub struct Workshop {
    pub git: git_remote::Client,
    pub pool: Pool,
    pub(super) bundler: Arc<Bundler>,
    settings: JobSettings,
}

/// The registry that a build's files go to, and the Secret that says so.
#[derive(Clone)]
pub struct Storage {
    pub registry: OciStorage,
    pub secret: Arc<Secret>,
}

impl Workshop {
    pub fn new(api_server: &str, settings: &Settings) -> Result<Self, git_remote::Error> {
        let disk = Disk::open(&settings.cache_dir, settings.cache_size).map_err(|cause| {
            let directory = settings.cache_dir.display();
            git_remote::Error::cache(format!(
                "{directory}: {cause}; mount a volume there, or set --cache-dir"
            ))
        })?;
        let concurrency = usize::try_from(settings.job.bundle_concurrency).ok();
        let concurrency = concurrency.and_then(NonZeroUsize::new);
        let charts = settings.cache_size / CHART_CACHE_SHARE;
        let bundler = Bundler::new(&ProxySettings::from_env(), api_server.parse().ok(), charts)?;
        Ok(Self {
            git: git_remote::Client::new(&ProxySettings::from_env())?,
            pool: Pool::new(disk, concurrency.unwrap_or(NonZeroUsize::MIN)),
            bundler: Arc::new(bundler),
            settings: settings.job.clone(),
        })
    }

    /// Builds the wanted commit, or else `directory`, and uploads nothing.
    pub async fn dry_run(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        directory: Option<&Path>,
    ) -> anyhow::Result<(Built, Ticket)> {
        let storage = self.storage(repo, wanted).transpose()?;
        let task = Task {
            storage: None,
            directory: directory.map(Path::to_owned),
            ..self.task(repo, wanted, storage.as_ref(), false)?
        };
        let ticket = task.ticket.clone();
        match task.run().await {
            Outcome::Built(built) => Ok((built, ticket)),
            Outcome::Failed(fault) => anyhow::bail!(fault.summary),
            Outcome::Checked => anyhow::bail!("the commit is for a Job to build"),
        }
    }

    pub(super) fn storage(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
    ) -> Option<Result<Storage, BadSecret>> {
        let Some(secret) = wanted.credentials.oci.clone() else {
            let name = repo.spec.oci_registry_secret.non_empty();
            let name = name.filter(|_| self.settings.oci_storage)?;
            return Some(Err(BadSecret::NoOciSecret(name.to_owned())));
        };
        Some(oci::storage(&secret).map(|registry| Storage { registry, secret }))
    }

    pub(super) fn task(
        &self,
        repo: &GitRepo,
        wanted: &Wanted,
        storage: Option<&Storage>,
        is_for_job: bool,
    ) -> Result<Task, Error> {
        let (spec, credentials) = (&repo.spec, &wanted.credentials);
        let (commit, is_strict) = (&wanted.trigger.commit, self.settings.strict_host_keys);
        // Refuse a missing or unusable Git Secret, as the Job builder does.
        credentials.clone_login(repo)?;
        let mut access = helm_access(spec, credentials, is_strict)?;
        let tenant = wanted.rules.tenant(spec)?;
        let mut storage = storage.map(|storage| storage.registry.clone());
        let others = access.by_path.values_mut();
        for other in others.chain(storage.as_mut().map(|storage| &mut storage.access)) {
            other.tenant.clone_from(&tenant);
        }
        access.tenant = tenant;

        let mut options = options(repo, commit);
        options.oci_storage = storage.is_some();
        options.image_scans = self.settings.image_scan;
        options.credential_paths = access.by_path.keys().cloned().collect();
        let commit = CommitId::parse(commit).ok_or_else(|| Error::NoHash(commit.clone()))?;
        let (ticket, remote) = (
            self.pool.ticket(&options.namespace),
            credentials.remote(spec, is_strict)?,
        );
        let checkout = Checkout::new(self.git.clone(), ticket.clone(), remote, commit.as_str());
        Ok(Task {
            bundler: Arc::clone(&self.bundler),
            checkout: checkout.with_searched(options.searched()),
            ticket,
            options: Arc::new(options),
            access,
            storage,
            rules: wanted.rules.clone(),
            is_for_job,
            directory: None,
        })
    }
}
