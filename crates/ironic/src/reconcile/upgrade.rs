//! When the database must be migrated, and what to do with the Jobs that exist.
//!
//! The state of an upgrade is read from the Jobs and the live workload, so it survives a restart of
//! the operator and a takeover.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kube::ResourceExt;

use crate::api::Ironic;
use crate::names::{DATABASE_VOLUME, Names, Phase, VERSION_LABEL};
use crate::pods;
use crate::reconcile::build::{Jobs, TEMPLATE_DIGEST};
use crate::version::Version;

/// The live objects that show how far an installation or upgrade has come.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub ironic: &'a Ironic,
    /// The Jobs that the Ironic controls.
    pub jobs: &'a [Arc<Job>],
    /// The pod template of the live workload.
    pub running: Option<&'a PodTemplateSpec>,
    /// Whether the live workload is marked as waiting for the `post` Job.
    pub migration_owed: bool,
}

/// What to do about one wanted Job.
#[derive(Debug, PartialEq)]
pub enum Step<'a> {
    Create,
    /// Delete this outdated Job first.
    Replace(&'a Job),
    Wait,
    Failed(&'a str),
    Done,
}

impl<'a> History<'a> {
    /// The version that runs, or last ran, or for which the database was first prepared.
    pub fn installed(self) -> Option<Version> {
        let running = self.running.and_then(|pod| pods::label(pod, VERSION_LABEL));
        let mut known = running.into_iter().chain(self.ironic.installed_version());
        known.find_map(|text| text.parse().ok()).or_else(|| {
            let begun = self
                .jobs
                .iter()
                .filter(|job| is_migrating(job) || is_complete(job));
            let labels = begun.filter_map(|job| job.labels().get(VERSION_LABEL));
            labels.filter_map(|text| text.parse().ok()).max()
        })
    }

    /// The newest release whose schema the database has, if `target` is older than that.
    pub fn downgrade_from(self, target: Version) -> Option<Version> {
        self.ironic.spec.database.as_ref()?;
        let installed = self.ironic.installed_version();
        let prefix = Names(&self.ironic.name_any()).job_prefix(Phase::Pre, installed);
        let migrated = self
            .jobs
            .iter()
            .filter(|job| job.name_any().starts_with(&prefix) && is_complete(job))
            .filter_map(|job| job.labels().get(VERSION_LABEL).map(String::as_str));
        let running = self.running.filter(|pod| has_database(pod));
        let running = running.and_then(|pod| pods::label(pod, VERSION_LABEL));
        let versions = migrated.chain(installed).chain(running);
        versions
            .filter_map(|text| text.parse().ok())
            // Nobody knows which release `latest` was, so leaving it is always allowed.
            .filter(|&version| version != Version::Latest && version > target)
            .max()
    }

    /// Whether the migration Jobs must run: for a new version, image or database, or to finish a
    /// pair that has begun.
    pub fn is_due(self, jobs: &Jobs, target: Version, wanted: Option<&PodTemplateSpec>) -> bool {
        let new_pod = self
            .running
            .is_some_and(|pod| !has_database(pod) || image(pod) != wanted.and_then(image));
        let begun =
            self.find(&jobs.pre).is_some() && !self.find(&jobs.post).is_some_and(is_complete);
        self.is_new(target) || new_pod || begun || self.migration_owed
    }

    /// Whether the workload needs the `migration-owed` label. If the version does not change,
    /// nothing else shows after the rollout that the `post` Job is due, since Jobs get replaced and
    /// expire.
    pub fn owes_migration(self, due: &Jobs, target: Version) -> bool {
        !self.is_new(target) && self.step(&due.post) != Step::Done
    }

    fn is_new(self, target: Version) -> bool {
        self.ironic.installed_version() != Some(&target.to_string())
    }

    pub fn step(self, wanted: &Job) -> Step<'a> {
        let Some(live) = self.find(wanted) else {
            return Step::Create;
        };
        if !does_the_same(live, wanted) && !is_migrating(live) {
            return Step::Replace(live);
        }
        match condition(live, "Failed") {
            Some(failure) => Step::Failed(failure.message.as_deref().unwrap_or("no cause given")),
            None if is_complete(live) => Step::Done,
            None => Step::Wait,
        }
    }

    /// Jobs that are no longer wanted. Finished ones stay for their logs while there is a database.
    pub fn abandoned(self, wanted: Option<&Jobs>) -> impl Iterator<Item = &'a Job> {
        let jobs = self.jobs.iter().map(Arc::as_ref);
        jobs.filter(move |job| {
            wanted.is_none_or(|Jobs { pre, post }| {
                let names = [&pre.metadata.name, &post.metadata.name];
                !is_finished(job) && !names.contains(&&job.metadata.name)
            })
        })
    }

    pub fn find(self, wanted: &Job) -> Option<&'a Job> {
        let mut jobs = self.jobs.iter().map(Arc::as_ref);
        jobs.find(|job| job.metadata.name == wanted.metadata.name)
    }
}

/// Whether the Job has a running pod, and so must not be interrupted. A pod that cannot start has
/// not touched the database.
pub fn is_migrating(job: &Job) -> bool {
    let ready = job.status.as_ref().and_then(|status| status.ready);
    ready.unwrap_or(0) > 0 && !is_finished(job)
}

fn does_the_same(live: &Job, wanted: &Job) -> bool {
    if let Some(digest) = live.annotations().get(TEMPLATE_DIGEST) {
        return wanted.annotations().get(TEMPLATE_DIGEST) == Some(digest);
    }
    // Upstream's Jobs have no digest, and may have a sidecar that keeps them from completing.
    let images = |job: &Job| -> Vec<_> {
        let pod = job.spec.iter().flat_map(|spec| &spec.template.spec);
        let containers = pod.flat_map(|pod| &pod.containers);
        containers.map(|c| c.image.clone()).collect()
    };
    let (live_images, wanted_images) = (images(live), images(wanted));
    live_images == wanted_images || (is_complete(live) && live_images.starts_with(&wanted_images))
}

fn has_database(template: &PodTemplateSpec) -> bool {
    let mut volumes = template.spec.iter().flat_map(|pod| &pod.volumes).flatten();
    volumes.any(|volume| volume.name == DATABASE_VOLUME)
}

fn image(template: &PodTemplateSpec) -> Option<&str> {
    pods::ironic_container(template.spec.as_ref()?)?
        .image
        .as_deref()
}

fn condition<'a>(job: &'a Job, type_: &str) -> Option<&'a JobCondition> {
    let conditions = job.status.as_ref()?.conditions.as_ref()?;
    conditions
        .iter()
        .find(|found| found.type_ == type_ && found.status == "True")
}

fn is_complete(job: &Job) -> bool {
    condition(job, "Complete").is_some()
}

fn is_finished(job: &Job) -> bool {
    is_complete(job) || condition(job, "Failed").is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::IronicStatus;
    use crate::fixtures::{children, ironic};

    fn installed(version: &str, mut spec: Value) -> Ironic {
        spec["database"] = json!({"credentialsName": "database", "host": "db", "name": "ironic"});
        Ironic {
            status: Some(IronicStatus {
                installed_version: version.to_owned(),
                ..Default::default()
            }),
            ..ironic(&spec)
        }
    }

    fn pre_job(ironic: &Ironic, status: Value) -> Arc<Job> {
        Arc::new(Job {
            status: serde_json::from_value(status).unwrap(),
            ..children(ironic).jobs.unwrap().pre
        })
    }

    fn finished(how: &str) -> Value {
        json!({"conditions": [{"type": how, "status": "True", "message": "cause"}]})
    }

    fn history<'a>(ironic: &'a Ironic, jobs: &'a [Arc<Job>]) -> History<'a> {
        let running = None;
        History {
            ironic,
            jobs,
            running,
            migration_owed: false,
        }
    }

    #[test]
    fn the_installed_version_is_the_pods_then_the_statuss_then_a_begun_migrations() {
        let (settled, new) = (installed("35.0", json!({})), installed("", json!({})));
        let workload = children(&installed("", json!({"version": "37.0"}))).workload;
        let rolling = History {
            running: workload.template(),
            ..history(&settled, &[])
        };
        assert_eq!(rolling.installed(), Some(Version::release(37)));
        assert_eq!(
            history(&settled, &[]).installed(),
            Some(Version::release(35))
        );

        let first = installed("", json!({"version": "latest"}));
        let after = |status| history(&new, &[pre_job(&first, status)]).installed();
        assert_eq!(after(json!({"active": 1})), None);
        assert_eq!(after(finished("Complete")), Some(Version::Latest));
    }

    #[test]
    fn a_downgrade_is_refused_only_from_a_release_with_a_database() {
        let older = Version::release(37);
        let refused = |ironic: &Ironic| history(ironic, &[]).downgrade_from(older);
        let mut ironic = installed("38.0", json!({}));
        assert_eq!(refused(&ironic), Some(Version::release(38)));
        ironic.spec.database = None;
        assert_eq!(refused(&ironic), None);
        assert_eq!(refused(&installed("latest", json!({}))), None);
        assert_eq!(refused(&installed("37.0", json!({}))), None);
    }

    #[test]
    fn an_upgrade_can_be_undone_until_the_schema_has_moved() {
        let ironic = installed("37.0", json!({"version": "38.0"}));
        let back = |status| {
            history(&ironic, &[pre_job(&ironic, status)]).downgrade_from(Version::release(37))
        };
        assert_eq!(back(finished("Failed")), None);
        assert_eq!(back(finished("Complete")), Some(Version::release(38)));

        let workload = children(&ironic).workload;
        let job_expired = History {
            running: workload.template(),
            ..history(&ironic, &[])
        };
        let refused = job_expired.downgrade_from(Version::release(37));
        assert_eq!(refused, Some(Version::release(38)));
    }

    #[test]
    fn a_new_image_or_database_is_migrated_under_the_same_version() {
        let ironic = installed("38.0", json!({}));
        let wanted = children(&ironic);
        let is_due = |before: &Ironic| {
            let before = children(before).workload;
            let history = History {
                running: before.template(),
                ..history(&ironic, &[])
            };
            let jobs = wanted.jobs.as_ref().unwrap();
            history.is_due(jobs, Version::NEWEST, wanted.workload.template())
        };
        assert!(!is_due(&ironic));
        assert!(is_due(&crate::fixtures::ironic(&json!({}))));
        assert!(is_due(&installed(
            "38.0",
            json!({"images": {"ironic": "old"}})
        )));
    }

    #[test]
    fn an_outdated_job_is_replaced_unless_it_is_migrating() {
        let ironic = installed("37.0", json!({}));
        let mistyped = installed("37.0", json!({"images": {"ironic": "typo"}}));
        let wanted = children(&ironic).jobs.unwrap().pre;
        for status in [
            json!({"active": 1}),
            finished("Failed"),
            finished("Complete"),
        ] {
            let jobs = [pre_job(&mistyped, status)];
            assert_eq!(
                history(&ironic, &jobs).step(&wanted),
                Step::Replace(&jobs[0])
            );
        }
        let jobs = [pre_job(&mistyped, json!({"active": 1, "ready": 1}))];
        assert_eq!(history(&ironic, &jobs).step(&wanted), Step::Wait);
        let jobs = [pre_job(&ironic, finished("Failed"))];
        assert_eq!(history(&ironic, &jobs).step(&wanted), Step::Failed("cause"));
    }

    #[test]
    fn upstreams_job_is_kept_unless_a_sidecar_holds_it_up() {
        let ironic = installed("37.0", json!({}));
        let wanted = children(&ironic).jobs.unwrap().pre;
        let mut theirs = wanted.clone();
        theirs.metadata.annotations = None;
        let jobs = [Arc::new(theirs.clone())];
        assert_eq!(history(&ironic, &jobs).step(&wanted), Step::Wait);

        let pod = theirs
            .spec
            .as_mut()
            .unwrap()
            .template
            .spec
            .as_mut()
            .unwrap();
        pod.containers.push(Default::default());
        let jobs = [Arc::new(theirs)];
        assert_eq!(
            history(&ironic, &jobs).step(&wanted),
            Step::Replace(&jobs[0])
        );
    }
}
