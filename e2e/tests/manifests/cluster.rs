//! A control plane of a test's own, since the manifests have fixed names.

use anyhow::Result;
use e2e::programs::{HELM, Program};
use e2e::{Api, ControlPlane, Crds, Operator, process};

pub struct Cluster {
    pub plane: ControlPlane,
    pub admin: Api,
}

impl Cluster {
    pub async fn start(crds: &Crds) -> Result<Self> {
        let plane = ControlPlane::start(crds).await?;
        let admin = plane.admin()?;
        Ok(Self { plane, admin })
    }

    pub async fn with_crds() -> Result<Self> {
        Self::start(&Crds::plain(Operator::ALL)?).await
    }

    pub async fn run(&self, program: Program, args: &[&str]) -> Result<()> {
        let kubeconfig = self.plane.kubeconfig_file();
        let command = program.command_on(&kubeconfig, args).await?;
        process::run(command).await.map(drop)
    }

    pub async fn helm(&self, line: &str) -> Result<()> {
        self.run(HELM, &line.split(' ').collect::<Vec<_>>()).await
    }
}
