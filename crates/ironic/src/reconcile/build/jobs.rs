//! The Jobs that migrate the database.

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{Container, PodSpec};

use super::containers::{ironic_container, read_only_root};
use super::env::Env;
use super::{Labels, Site, labels, volumes};
use crate::api::Database;
use crate::linked::digest;
use crate::names::Phase;
use crate::overlay::{self, Pod};

/// A Job's template cannot be edited. This annotation shows when the Job must be replaced, whatever
/// the API server and admission added to it.
pub const TEMPLATE_DIGEST: &str = "ironic.metal3.io/template-digest";

const ONE_DAY: i32 = 24 * 60 * 60;

#[derive(Debug)]
pub struct Jobs {
    pub pre: Job,
    pub post: Job,
}

pub fn jobs(site: &Site<'_>) -> Option<Jobs> {
    let database = site.spec.database.as_ref()?;
    Some(Jobs {
        pre: job(site, database, Phase::Pre),
        post: job(site, database, Phase::Post),
    })
}

fn job(site: &Site<'_>, database: &Database, phase: Phase) -> Job {
    let mut env = Env::default();
    env.set("MARIADB_HOST", &database.host);
    env.set("MARIADB_DATABASE", &database.name);
    env.set("IRONIC_USE_MARIADB", true);
    env.set_from_pod("PROVISIONING_IP", "status.podIP");

    let storage = volumes::job(site);
    let command = format!("/bin/run{}", phase.container());
    let container = Container {
        env: env.finish(),
        security_context: Some(read_only_root()),
        volume_mounts: Some(storage.mounts),
        ..ironic_container(site, phase.container(), &command)
    };
    let pod = Pod {
        // Without the workload's own label, so that the Service never sends requests here.
        labels: site.labels(),
        annotations: Labels::new(),
        spec: PodSpec {
            containers: vec![container],
            volumes: Some(storage.volumes),
            restart_policy: Some("Never".to_owned()),
            ..site.pod()
        },
    };
    let template = overlay::for_job(pod, &site.spec.overrides);

    let name = site
        .names
        .job(phase, site.ironic.installed_version(), site.version);
    let mut metadata = site.metadata(name, site.labels());
    let digest = digest([serde_json::json!(template).to_string().as_bytes()]);
    metadata.annotations = Some(labels([(TEMPLATE_DIGEST, &digest)]));
    Job {
        metadata,
        spec: Some(JobSpec {
            template,
            // Two migrations must never run at once.
            pod_replacement_policy: Some("Failed".to_owned()),
            ttl_seconds_after_finished: Some(ONE_DAY),
            ..Default::default()
        }),
        status: None,
    }
}
