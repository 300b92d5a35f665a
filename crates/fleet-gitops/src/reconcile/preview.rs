//! A reconcile that stops before its first write, for `diff`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use bundle_builder::Packed;
use git_remote::{CommitId, Ref};
use kube::Client;
use operator_core::Key;
use operator_core::apply::Applier;

use super::apply::bundles::Bundles;
use super::apply::hold::hold_back;
use super::apply::inventory;
use super::apply::survey::survey;
use super::{read, validate};
use crate::api::{GitRepo, Text, Trigger};
use crate::args::Settings;
use crate::builder::{Wanted, Workshop};
use crate::restrictions::Rules;
use crate::signatures::Demand;
use crate::source::reference;
use crate::watches::Referenced;

const LOOKUP_TIME: Duration = Duration::from_secs(30);

/// What is built.
pub enum Source {
    Followed,
    Revision(String),
    Directory(PathBuf),
}

pub struct Previewer {
    pub client: Client,
    pub settings: Settings,
    pub workshop: Workshop,
    pub referenced: Referenced,
    pub source: Source,
}

/// What a reconcile would do.
pub struct Preview {
    /// `None` for a directory.
    pub commit: Option<String>,
    pub written: Vec<Packed>,
    pub pruned: BTreeSet<String>,
    /// Why some Bundles would be held back.
    pub stall: Option<String>,
    pub warnings: Vec<String>,
}

impl Previewer {
    /// Fails with the error that would stall the GitRepo.
    pub async fn preview(&self, repo: &GitRepo, rules: Rules) -> anyhow::Result<Preview> {
        let mut repo = GitRepo {
            spec: rules.admit(&repo.spec)?,
            ..repo.clone()
        };
        validate::interval(&repo.spec)?;
        let credentials = read::credentials(&self.referenced, &self.settings, &repo).await?;
        rules.admit_credentials(&credentials)?;
        credentials.check_helm_secret(&repo.spec)?;
        credentials.clone_login(&repo)?;
        let mut wanted = Wanted {
            trigger: Trigger::default(),
            credentials,
            rules,
        };

        let directory = if let Source::Directory(directory) = &self.source {
            wanted.trigger.commit = "0".repeat(40);
            Some(directory.as_path())
        } else {
            wanted.trigger.commit = self.resolve(&mut repo, &wanted).await?.to_string();
            if let Some(demand) = Demand::of(&repo, &wanted, self.settings.job.strict_host_keys)? {
                demand.verify(&self.workshop).await?;
            }
            None
        };
        let (built, ticket) = self.workshop.dry_run(&repo, &wanted, directory).await?;

        let (key, applier) = (Key::of(&repo), Applier::new(self.client.clone(), ""));
        let mut obsolete = inventory::bundles(&self.client, &key).await?;
        obsolete.retain(|name, _| built.bundles.iter().all(|bundle| bundle.name != *name));
        let bundles = Bundles::new(&self.client, &applier, key);
        let handovers = survey(&bundles, &ticket, built.bundles.iter().collect(), &obsolete)
            .await?
            .handovers;
        let (held, fault) = hold_back(&built, &obsolete, &handovers);
        Ok(Preview {
            commit: directory.is_none().then_some(wanted.trigger.commit),
            warnings: built
                .build
                .warnings
                .iter()
                .map(ToString::to_string)
                .collect(),
            written: built
                .bundles
                .into_iter()
                .filter(|bundle| !held.contains(&bundle.name))
                .collect(),
            pruned: obsolete
                .into_keys()
                .filter(|name| !held.contains(name))
                .collect(),
            stall: fault.map(|fault| fault.summary),
        })
    }

    /// Finds the commit, and has `repo` follow the revision that was asked for.
    async fn resolve(
        &self,
        repo: &mut GitRepo,
        wanted: &Wanted,
    ) -> Result<CommitId, git_remote::Error> {
        let mut candidates = Vec::new();
        if let Source::Revision(name) = &self.source {
            let branch = name.strip_prefix("refs/heads/").unwrap_or(name);
            repo.spec.revision = Some(name.strip_prefix("refs/tags/").unwrap_or(name).to_owned());
            candidates.push(Ref::branch(branch)?);
        }
        if let Some(commit) = CommitId::parse(repo.spec.revision.text()) {
            return Ok(commit);
        }
        let followed = reference(&repo.spec)?;
        candidates.push(followed.clone());
        let remote = wanted
            .credentials
            .remote(&repo.spec, self.settings.job.strict_host_keys)?;
        let refs = self
            .workshop
            .git
            .list_refs(&remote, &candidates, LOOKUP_TIME)
            .await?;
        // As in Git, a tag wins over a branch of the same name.
        refs.commit(&followed)
            .or_else(|error| refs.commit(&candidates[0]).or(Err(error)))
            .cloned()
    }
}
