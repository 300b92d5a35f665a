//! Fleet's series about GitRepos and their builds.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use operator_core::Key;
use parking_lot::Mutex;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use tokio_util::task::AbortOnDropHandle;

use crate::api::Rollout;

const LOOKUP_BUCKETS: [f64; 8] = [0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0];
const JOB_BUCKETS: [f64; 12] = [
    1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 180.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0,
];
const PUSH_BUCKETS: [f64; 13] = [
    0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 45.0, 90.0, 180.0, 420.0, 900.0,
];
/// How long the latest Job's duration is shown.
const LATEST_JOB_LIFETIME: Duration = Duration::from_mins(2);

/// One allocation serves all the series that have these labels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Labels(Arc<[(&'static str, String)]>);

impl EncodeLabelSet for Labels {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> std::fmt::Result {
        (&*self.0).encode(encoder)
    }
}

type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// The gauges that mirror a GitRepo's status, in the order of [`rollout_values`].
const ROLLOUT_GAUGES: [(&str, &str); 10] = [
    (
        "desired_ready_clusters",
        "Clusters that a GitRepo deploys to",
    ),
    (
        "ready_clusters",
        "Clusters on which all of a GitRepo is ready",
    ),
    (
        "resources_desired_ready",
        "Resources that a GitRepo deploys",
    ),
    ("resources_ready", "Resources that are ready"),
    ("resources_not_ready", "Resources that are not ready"),
    (
        "resources_missing",
        "Resources that are missing from a cluster",
    ),
    (
        "resources_modified",
        "Resources that were changed on a cluster",
    ),
    (
        "resources_orphaned",
        "Resources that are no longer in a Bundle",
    ),
    ("resources_unknown", "Resources whose state is unknown"),
    (
        "resources_wait_applied",
        "Resources that are not applied yet",
    ),
];

fn rollout_values(rollout: &Rollout) -> [i64; 10] {
    let counts = rollout.resource_counts.unwrap_or_default();
    [
        rollout.desired_ready_clusters.unwrap_or_default(),
        rollout.ready_clusters.unwrap_or_default(),
        counts.desired_ready,
        counts.ready,
        counts.not_ready,
        counts.missing,
        counts.modified,
        counts.orphaned,
        counts.unknown,
        counts.wait_applied,
    ]
}

pub struct Metrics {
    jobs_created: Family<Labels, Counter>,
    jobs_refused: Family<Labels, Counter>,
    job_durations: Histograms,
    latest_job: Family<Labels, Gauge<f64, AtomicU64>>,
    lookups_succeeded: Family<Labels, Counter>,
    lookups_failed: Family<Labels, Counter>,
    lookup_durations: Histograms,
    push_to_bundle: Histogram,
    push_to_ready: Histogram,
    rollout: [Family<Labels, Gauge>; 10],
    /// Dropping an entry cancels the removal of that GitRepo's `latest_job` series.
    expiries: Mutex<HashMap<Key, AbortOnDropHandle<()>>>,
}

impl Metrics {
    pub fn register(registry: &operator_core::metrics::Metrics) -> Self {
        let counter = |name, help| registry.register(name, help, Family::default());
        let histogram =
            |name, help, new| registry.register(name, help, Histograms::new_with_constructor(new));
        Self {
            push_to_bundle: registry.register(
                "quintet_push_to_bundle_seconds",
                "From a commit's delivery or lookup until a GitRepo's Bundles are stored",
                Histogram::new(PUSH_BUCKETS),
            ),
            push_to_ready: registry.register(
                "quintet_push_to_ready_seconds",
                "From a commit's delivery or lookup until a GitRepo is ready on all its clusters",
                Histogram::new(PUSH_BUCKETS),
            ),
            jobs_created: counter(
                "fleet_gitjobs_created_success",
                "Jobs that were created, and native builds that succeeded",
            ),
            jobs_refused: counter(
                "fleet_gitjobs_created_failure",
                "Failed attempts to create a Job, and native builds that failed",
            ),
            job_durations: histogram(
                "fleet_gitjob_duration_seconds",
                "Run time of successful Jobs",
                || Histogram::new(JOB_BUCKETS),
            ),
            latest_job: registry.register(
                "fleet_gitjob_duration_seconds_gauge",
                "Run time of a Job that succeeded in the last two minutes",
                Family::default(),
            ),
            lookups_succeeded: counter(
                "fleet_gitrepo_fetch_latest_commit_success",
                "Lookups that found a commit",
            ),
            lookups_failed: counter(
                "fleet_gitrepo_fetch_latest_commit_failure",
                "Lookups that found no commit",
            ),
            lookup_durations: histogram(
                "fleet_gitrepo_fetch_latest_commit_duration_seconds",
                "Duration of successful lookups",
                || Histogram::new(LOOKUP_BUCKETS),
            ),
            rollout: ROLLOUT_GAUGES.map(|(name, help)| {
                registry.register(&format!("fleet_gitrepo_{name}"), help, Family::default())
            }),
            expiries: Mutex::default(),
        }
    }

    pub fn job_creation(&self, key: &Key, succeeded: bool) {
        let counter = if succeeded {
            &self.jobs_created
        } else {
            &self.jobs_refused
        };
        counter.get_or_create(&labels(key)).inc();
    }

    pub fn job_succeeded(&self, key: &Key, took: Duration) {
        let labels = labels(key);
        self.job_durations
            .get_or_create(&labels)
            .observe(took.as_secs_f64());
        self.latest_job
            .get_or_create(&labels)
            .set(took.as_secs_f64());

        let family = self.latest_job.clone();
        let expiry = AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(LATEST_JOB_LIFETIME).await;
            family.remove(&labels);
        }));
        self.expiries.lock().insert(key.clone(), expiry);
    }

    pub fn lookup(&self, key: &Key, found: bool, took: Duration) {
        let labels = labels(key);
        if found {
            self.lookups_succeeded.get_or_create(&labels).inc();
            self.lookup_durations
                .get_or_create(&labels)
                .observe(took.as_secs_f64());
        } else {
            self.lookups_failed.get_or_create(&labels).inc();
        }
    }

    pub fn rollout(&self, key: &Key, rollout: &Rollout) {
        let labels = labels(key);
        for (family, value) in self.rollout.iter().zip(rollout_values(rollout)) {
            family.get_or_create(&labels).set(value);
        }
    }

    pub fn push_stored(&self, seconds: f64) {
        self.push_to_bundle.observe(seconds.max(0.0));
    }

    pub fn push_ready(&self, seconds: f64) {
        self.push_to_ready.observe(seconds.max(0.0));
    }

    pub fn forget(&self, key: &Key) {
        let labels = labels(key);
        for counter in [
            &self.jobs_created,
            &self.jobs_refused,
            &self.lookups_succeeded,
            &self.lookups_failed,
        ] {
            counter.remove(&labels);
        }
        self.job_durations.remove(&labels);
        self.lookup_durations.remove(&labels);
        self.latest_job.remove(&labels);
        self.expiries.lock().remove(key);
        for family in &self.rollout {
            family.remove(&labels);
        }
    }
}

fn labels(key: &Key) -> Labels {
    Labels(Arc::new([
        ("name", key.name.clone()),
        ("namespace", key.namespace.clone()),
    ]))
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn series(registry: &operator_core::metrics::Metrics, name: &str) -> Vec<String> {
        let page = registry.encode().unwrap();
        page.lines()
            .filter(|line| line.starts_with(name))
            .map(str::to_owned)
            .collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_jobs_duration_is_shown_for_two_minutes_after_the_latest_job() {
        let registry = operator_core::metrics::Metrics::default();
        let (metrics, key) = (Metrics::register(&registry), Key::new("team", "app"));
        let shown = || series(&registry, "fleet_gitjob_duration_seconds_gauge");

        for seconds in [1, 2] {
            metrics.job_succeeded(&key, Duration::from_secs(seconds));
            sleep(Duration::from_secs(100)).await;
        }
        assert_eq!(
            shown(),
            [r#"fleet_gitjob_duration_seconds_gauge{name="app",namespace="team"} 2.0"#]
        );
        sleep(Duration::from_secs(21)).await;
        assert_eq!(shown(), [""; 0]);
    }

    #[test]
    fn a_gitrepos_series_show_only_its_name_and_go_with_it() {
        let registry = operator_core::metrics::Metrics::default();
        let (metrics, key) = (Metrics::register(&registry), Key::new("team", "app"));
        let shown = || series(&registry, "fleet_gitrepo_ready_clusters");
        metrics.rollout(&key, &Rollout::default());
        assert_eq!(
            shown(),
            [r#"fleet_gitrepo_ready_clusters{name="app",namespace="team"} 0"#]
        );
        metrics.forget(&key);
        assert_eq!(shown(), [""; 0]);
    }
}
