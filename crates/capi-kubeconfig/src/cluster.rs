//! Which cluster the kubeconfig is for.

use operator_core::Key;
use operator_core::controller::Queue;
use operator_core::process::Process;
use operator_core::watch::{Cache, Watch};

use crate::api::Infrastructure;
use crate::args::cluster_name;
use crate::error::Error;

pub const INFRASTRUCTURE: &str = "cluster";

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: String,
    /// OpenShift's name for the platform, or empty.
    pub platform: String,
}

pub enum ClusterSource {
    Flag(String),
    Infrastructure(Cache<Infrastructure>),
}

impl ClusterSource {
    pub fn watch_infrastructure(process: &mut Process, queue: &Queue, job: &Key) -> Self {
        let watch = Watch::one(&Key::cluster(INFRASTRUCTURE)).optional();
        Self::Infrastructure(process.watch(watch.enqueue_key(queue, job.clone())))
    }

    /// `None` on a cluster without a platform, where Cluster API has nothing to manage.
    pub fn read(&self) -> Result<Option<Cluster>, Error> {
        match self {
            Self::Flag(name) => Ok(Some(Cluster {
                name: name.clone(),
                platform: String::new(),
            })),
            Self::Infrastructure(cache) => {
                let found = cache
                    .try_get(&Key::cluster(INFRASTRUCTURE))
                    .map_err(|undecodable| Error::InfrastructureInvalid(undecodable.to_string()))?
                    .ok_or(Error::InfrastructureMissing)?;
                validate(&found)
            }
        }
    }
}

fn validate(infrastructure: &Infrastructure) -> Result<Option<Cluster>, Error> {
    let status = infrastructure.status.clone().unwrap_or_default();
    let Some(platform) = status.platform_status else {
        return Ok(None);
    };
    let name = cluster_name(&status.infrastructure_name.unwrap_or_default()).map_err(|form| {
        Error::InfrastructureInvalid(format!("status.infrastructureName: {form}"))
    })?;
    Ok(Some(Cluster {
        name,
        platform: platform.type_.unwrap_or_default(),
    }))
}
