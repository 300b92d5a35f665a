//! One reconcile of a GitRepo: find its commit, and see that the stored Bundles are that commit's.

mod apply;
mod cleanup;
mod findings;
mod plan;
pub mod preview;
mod read;
mod report;
mod validate;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use operator_core::conditions::Finding;
use operator_core::controller::Next;
use operator_core::events::Event;
use operator_core::reconcile::{Lookup, ResourceReconciler};
use operator_core::{Key, trace};
use tracing::Span;

use self::apply::bundles::Bundles;
use self::apply::inventory::Inventory;
use self::apply::{gitrepo, redeploy, runs};
use self::findings::Findings;
use crate::api::{Condition, GitRepo, GitRepoStatus, JobState, Rollout, Trigger, keys};
use crate::builder::Wanted;
use crate::commit_status::{Fleet, Target};
use crate::context::Context;
use crate::error::{Error, Unverified};
use crate::rollout::aggregate;
use crate::signatures::Demand;
use crate::source::{Verdict, Wish};
use crate::watches::Children;

const AFTER_RELIST: Next = Next::After(Duration::from_millis(250));
/// Summing up more deployments than this would block a worker thread long enough to delay a health
/// probe.
const MANY_DEPLOYMENTS: usize = 1000;

impl ResourceReconciler for Context {
    type Object = GitRepo;
    type Status = GitRepoStatus;
    type Findings = Findings;
    type Error = Error;

    const FINALIZER: Option<&'static str> = Some(keys::FINALIZER);

    async fn get(&self, key: &Key) -> Result<Lookup<GitRepo>, Error> {
        Ok(self.latest.get(key).await?)
    }

    async fn converge(
        &self,
        repo: &mut Arc<GitRepo>,
        findings: &mut Findings,
    ) -> Result<Next, Error> {
        let (repo, children) = (Arc::make_mut(repo), &self.watches.children);
        // A GitRepo that has just come from another shard has Jobs and Bundles that are not cached
        // yet.
        if !children.is_complete() {
            findings.awaits_answer = true;
            return Ok(AFTER_RELIST);
        }

        self.timeline.join(&Key::of(repo));
        // Even if this fails, a running Job is still followed to its end and the rollout is still
        // reported.
        let mut wanted = want(self, repo, findings).await;
        if let Some(commit) = findings.commit() {
            Span::current().record("vcs.ref.head.revision", commit);
        }
        findings.sighting = self.poller.take_sighting(&Key::of(repo));
        let commit = findings.commit().filter(|_| wanted.is_ok());
        self.timeline
            .enter(repo, commit, findings.sighting.as_ref());
        findings.change = trace::change();
        findings.posted = self.reporter.outcome(&Key::of(repo));
        match verify(self, repo, wanted.as_ref().ok().and_then(Option::as_ref)) {
            Ok(true) => {}
            Ok(false) => {
                (findings.is_verifying, findings.awaits_answer) = (true, true);
                findings.rollout = sum_up(children, &Key::of(repo));
                return Ok(Next::Wait);
            }
            Err(error) => {
                self.timeline.met(&Key::of(repo), &error);
                findings.is_untrusted = matches!(&error, Error::Unverified(cause) if !matches!(cause, Unverified::Remote(_)));
                wanted = Err(error);
            }
        }
        let advanced = runs::advance(
            self,
            repo,
            wanted.as_ref().ok().and_then(Option::as_ref),
            findings,
        )
        .await;
        if let Err(error) = &advanced {
            self.timeline.met(&Key::of(repo), error);
        }
        let annotated = gitrepo::annotate(&self.client, repo, findings).await;
        findings.rollout = sum_up(children, &Key::of(repo));
        wanted.and(advanced).and(annotated)?;

        let state = findings.progress.as_ref().map(|progress| progress.state);
        let bundles = Bundles::new(&self.client, &self.applier, Key::of(repo));
        if state.is_none_or(|state| state == JobState::Failed)
            && let Some(delay) = redeploy::mend(&bundles, &self.events, children, repo).await?
        {
            findings.look_again_in(delay);
        }
        if !repo.spec.disable_polling {
            findings.look_again_in(report::until_refresh(&repo.metadata));
        }
        findings.look_again_in(self.settings.sync_period);
        Ok(findings.timer.map_or(Next::Wait, Next::After))
    }

    async fn finalize(&self, meta: &ObjectMeta, repo: Option<&GitRepo>) -> Result<Next, Error> {
        if !self.watches.children.is_complete() {
            return Ok(AFTER_RELIST);
        }
        // A refused GitRepo can be deleted, but must not take a namespace with it.
        let rules = read::rules(&self.watches, meta).ok();
        let admitted = rules
            .zip(repo)
            .and_then(|(rules, repo)| rules.admit(&repo.spec).ok());
        cleanup::run(self, meta, admitted.as_ref()).await
    }

    fn report(
        &self,
        _: &ObjectMeta,
        repo: Option<&GitRepo>,
        findings: &Findings,
        failure: Option<&Error>,
        status: &mut GitRepoStatus,
    ) -> Vec<Event> {
        let children = &self.watches.children;
        report::report(repo, findings, failure, children, status, Timestamp::now())
    }

    fn conditions(status: &GitRepoStatus) -> Vec<Finding<'_>> {
        let findings = status.conditions.iter().map(|condition| Finding {
            type_: &condition.type_,
            status: condition.status == "True",
            reason: &condition.reason,
            message: "",
        });
        findings.collect()
    }

    fn reported(&self, repo: &GitRepo, findings: &Findings) {
        self.latest.reported(&repo.metadata);
        if let Some(summary) = &findings.replaced_summary {
            self.builder.native.note_replaced(&Key::of(repo), summary);
        }
        self.timeline.reported(repo);
        if let Some((rollout, _)) = &findings.rollout {
            self.metrics.rollout(&Key::of(repo), rollout);
        }
        match &findings.status_target {
            // Until a commit is verified, the conditions are still about the one before.
            Target::Api(api) if findings.rollout.is_some() && !findings.is_verifying => {
                self.reporter
                    .show(repo, api, &fleet(self, repo), findings.change);
            }
            Target::Off | Target::Unusable(_) => self.reporter.forget(&Key::of(repo)),
            _ => {}
        }
    }

    fn forget(&self, key: &Key) {
        self.latest.forget(key);
        self.poller.forget(key);
        self.builder.forget(key);
        self.verifier.forget(key);
        self.reporter.forget(key);
        self.watches.referenced.forget(key);
        self.metrics.forget(key);
        self.timeline.forget(key);
    }
}

/// Admits and adopts the GitRepo, and finds what it should deploy. `None` while that is unknown.
async fn want(
    context: &Context,
    repo: &mut GitRepo,
    findings: &mut Findings,
) -> Result<Option<Wanted>, Error> {
    let (key, client) = (Key::of(repo), &context.client);
    let validate = || {
        let rules = read::rules(&context.watches, &repo.metadata)?;
        let spec = rules.admit(&repo.spec)?;
        Ok::<_, Error>((validate::interval(&spec)?, spec, rules))
    };
    let (interval, spec, rules) = validate().inspect_err(|_| context.poller.forget(&key))?;
    let settings = &context.settings;
    findings.ignored_fields =
        validate::ignored_fields(&spec, settings.job.oci_storage, &settings.namespace);
    gitrepo::adopt(client, repo, &spec).await?;

    let wanted = async {
        let credentials =
            read::credentials(&context.watches.referenced, &context.settings, repo).await?;
        let admitted = rules.admit_credentials(&credentials);
        admitted.inspect_err(|_| context.poller.forget(&key))?;

        findings.status_target = Target::of(repo, &credentials, &rules);
        let wish = Wish {
            remote: credentials.remote(&repo.spec, settings.job.strict_host_keys),
            interval: if spec.disable_polling {
                settings.sync_period
            } else {
                interval
            },
            patience: settings.webhook_stale_timeout,
        };
        findings.secrets = Some(credentials.hashes.clone());
        findings.tip = context.poller.follow(repo, wish);
        findings.awaits_answer = findings.tip.is_none();
        if let Some(Verdict::Open(left)) = findings.tip.as_ref().and_then(|tip| tip.hint) {
            findings.look_again_in(left);
        }

        credentials.check_helm_secret(&repo.spec)?;
        Ok(findings.commit().map(|commit| Wanted {
            trigger: Trigger {
                commit: commit.to_owned(),
                generation: repo.metadata.generation.unwrap_or_default(),
                force_sync: spec.force_sync_generation,
                secrets: credentials.hashes.clone(),
            },
            credentials,
            rules,
        }))
    };
    let wanted = wanted.await;

    // A new GitRepo has nothing to clean up, so its finalizer waits for the first answer. Without
    // that write to slow each reconcile, many new GitRepos share one lookup.
    let has_bundles = !context.watches.children.bundles_of(&key).is_empty();
    if has_bundles || !(findings.awaits_answer && repo.is_new()) {
        gitrepo::add_finalizer(client, repo).await?;
    }
    wanted
}

/// False while it is unknown whether the wanted commit is signed as it must be.
fn verify(context: &Context, repo: &GitRepo, wanted: Option<&Wanted>) -> Result<bool, Error> {
    let Some(wanted) = wanted else {
        return Ok(true);
    };
    let demand = Demand::of(repo, wanted, context.settings.job.strict_host_keys)?;
    Ok(context
        .verifier
        .verdict(repo, demand)
        .transpose()?
        .is_some())
}

fn fleet(context: &Context, repo: &GitRepo) -> Fleet {
    let (key, children) = (Key::of(repo), &context.watches.children);
    let is_cached =
        Inventory::cached(children, &key).summary(&context.settings.shard) == repo.stored_bundles();
    Fleet {
        bundles: is_cached.then(|| children.bundles_of(&key)),
        deployments: children.deployments_of(&key),
    }
}

/// `None` while the caches are being filled again.
fn sum_up(children: &Children, key: &Key) -> Option<(Rollout, Condition)> {
    let (bundles, deployments) = (children.bundles_of(key), children.deployments_of(key));
    let sum_up = || {
        aggregate(
            bundles.iter().map(Arc::as_ref).collect(),
            deployments.iter().map(Arc::as_ref).collect(),
        )
    };
    children.is_complete().then(|| {
        // `block_in_place` starts another thread, which only a large rollout is worth.
        if deployments.len() > MANY_DEPLOYMENTS {
            tokio::task::block_in_place(sum_up)
        } else {
            sum_up()
        }
    })
}
