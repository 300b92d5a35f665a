//! An existing, disposable cluster that `--kubeconfig` names, for the node tests.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use e2e::{Api, Crds, Kubeconfig, Operator, Scratch, process, programs};
use serde_json::{Value, json};

const ACCOUNT: &str = "quintet-node-tests";
const KUBECONFIG: &str = "kubeconfig";

/// The tests' client supports only bearer tokens, so it gets its own `cluster-admin`
/// ServiceAccount.
pub struct Borrowed {
    owner: PathBuf,
    scratch: Scratch,
    api: Api,
}

impl Borrowed {
    pub async fn connect(owner: &Path) -> Result<Self> {
        let owner = owner.canonicalize();
        let owner = owner.context("cannot read the --kubeconfig")?;
        let view = kubectl(&owner, "config view --minify --flatten --output=json").await?;
        let mut config: Value = serde_json::from_str(&view)?;

        // An interrupted run leaves the account and its binding behind.
        revoke(&owner).await?;
        kubectl(&owner, &format!("create serviceaccount {ACCOUNT}")).await?;
        let rights = format!("--clusterrole=cluster-admin --serviceaccount=kube-system:{ACCOUNT}");
        kubectl(
            &owner,
            &format!("create clusterrolebinding {ACCOUNT} {rights}"),
        )
        .await?;
        let token = kubectl(&owner, &format!("create token {ACCOUNT} --duration=3h")).await?;
        config["users"][0]["user"] = json!({"token": token.trim()});

        let config = Kubeconfig::parse(&config.to_string())?;
        let scratch = Scratch::new()?;
        scratch.write(KUBECONFIG, config.to_file_content())?;
        Ok(Self {
            owner,
            scratch,
            api: Api::new(config)?,
        })
    }

    pub fn kubeconfig_file(&self) -> PathBuf {
        self.scratch.path().join(KUBECONFIG)
    }

    /// Installs the CRDs, and runs `load` on each archive in `images`.
    pub async fn prepare(&self, load: &str, images: &Path) -> Result<()> {
        let mut words = load.split_whitespace();
        let program = words.next().context("--load-image names no command")?;
        for archive in fs::read_dir(images)? {
            let mut command = Command::new(program);
            command.args(words.clone()).arg(archive?.path());
            process::run_visibly(command).await?;
        }
        Crds::plain(Operator::ALL)?.install(&self.api).await
    }

    pub async fn release(&self) -> Result<()> {
        revoke(&self.owner).await
    }
}

async fn revoke(owner: &Path) -> Result<()> {
    let line = format!("delete clusterrolebinding,serviceaccount {ACCOUNT} --ignore-not-found");
    kubectl(owner, &line).await.map(drop)
}

/// Runs kubectl with this process's whole environment, which a credential plugin may need.
async fn kubectl(kubeconfig: &Path, line: &str) -> Result<String> {
    let mut kubectl = Command::new(programs::KUBECTL.path().await?);
    kubectl
        .env("KUBECONFIG", kubeconfig)
        .arg("--namespace=kube-system")
        .args(line.split(' '));
    process::run(kubectl).await
}
