//! Ours takes over what upstream has deployed.

use anyhow::{Result, ensure};
use e2e::kinds::GIT_REPO;
use e2e::{Mark, Object, Replica, Scenario, consistently, eventually};

use super::cases::{Cases, Change};
use super::installation::Installation;
use super::remotes::Remotes;
use super::side::{self, QUIET, Stage};
use super::snapshot::{self, Snapshot, of_kind};

/// Every case is at its last stage, and `upstream` holds the Lease.
pub async fn check(
    scenario: &Scenario,
    upstream: &Replica,
    installation: Installation,
    cases: &Cases,
    remotes: &Remotes,
) -> Result<()> {
    let before = snapshot::take(scenario, cases).await?;
    let mark = Mark::now();
    let operator = installation.start_ours(scenario).await?;
    consistently("ours waits for the Lease", QUIET, async || {
        let writes = scenario.writes_since(mark)?;
        ensure!(writes.is_empty(), "{writes:?}");
        Ok(())
    })
    .await?;

    upstream.kill().await?;
    eventually("ours to poll", async || {
        let counter = "fleet_gitrepo_fetch_latest_commit_success_total";
        let polls = operator.metrics().await?.value(counter, &[]);
        ensure!(polls.is_some_and(|polls| polls > 0.0));
        Ok(())
    })
    .await?;
    let after = side::advance(scenario, &operator, cases, Stage::SecondJobEnded).await?;
    let touched = job_writes(scenario, mark)?;
    ensure!(touched.is_empty(), "taking over touched Jobs: {touched:?}");
    let (before, after) = (commits(&before), commits(&after));
    ensure!(
        before == after,
        "taking over changed commits from {before:?} to {after:?}"
    );

    // The absence of writes above proves something only if our operator does react to a push.
    let commit = remotes.push().await?;
    let followers = cases
        .iter()
        .filter(|(_, case)| case.then == Some(Change::Push));
    let expected: Vec<_> = followers
        .map(|(name, _)| format!("create in {name}"))
        .collect();
    eventually(&format!("one Job for {commit}"), async || {
        let touched = job_writes(scenario, mark)?;
        ensure!(touched == expected, "{touched:?}");
        Ok(())
    })
    .await?;
    operator.stop().await
}

fn job_writes(scenario: &Scenario, mark: Mark) -> Result<Vec<String>> {
    let writes = scenario.writes_since(mark)?.into_iter();
    let of_jobs = writes.filter(|write| write.resource == "jobs");
    Ok(of_jobs
        .map(|write| format!("{} in {}", write.verb, write.namespace))
        .collect())
}

fn commits(snapshot: &Snapshot) -> Vec<(&String, &str)> {
    let gitrepos = snapshot
        .iter()
        .filter_map(|(name, objects)| Some((name, of_kind(objects, GIT_REPO).next()?)));
    gitrepos
        .map(|(name, gitrepo)| (name, gitrepo.text("/status/commit")))
        .collect()
}
