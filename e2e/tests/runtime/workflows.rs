//! Each operator's main workflows, written so that they survive the operator dying at any point.

use anyhow::{Context, Result, ensure};
use e2e::kinds::{BUNDLE, GIT_RECEIVER, GIT_REPO, IRONIC, JOB, POD, SERVICE_ACCOUNT};
use e2e::{Api, Kubeconfig, Launch, Object, Operator, eventually, ironic};
use serde_json::{Value, json};

use crate::gitrepos::wait_job;
use crate::subject::{ENTITLEMENT, JOB_BUILDER, KUBECONFIG, Subject, Work, config_map};

pub const NAME: &str = "app";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workflow {
    Registration,
    TokenRenewal,
    ReceiverRotation,
    IronicUpgrade,
    IronicDeletion,
    CommitByJob,
    CommitBuiltNatively,
    GitRepoDeletion,
    GitRepoDeletionDuringItsJob,
}

impl Workflow {
    pub fn operator(self) -> Operator {
        match self {
            Self::Registration => Operator::Entitlement,
            Self::TokenRenewal => Operator::CapiKubeconfig,
            Self::ReceiverRotation => Operator::GitReceiver,
            Self::IronicUpgrade | Self::IronicDeletion => Operator::Ironic,
            Self::CommitByJob
            | Self::CommitBuiltNatively
            | Self::GitRepoDeletion
            | Self::GitRepoDeletionDuringItsJob => Operator::FleetGitops,
        }
    }

    pub fn launch(self, subject: &Subject) -> Launch<'_> {
        // A killed leader's Lease would only make the test wait.
        let launch = subject.launch().arg("--leader-elect=false");
        match self {
            Self::CommitByJob | Self::GitRepoDeletionDuringItsJob => launch.arg(JOB_BUILDER),
            _ => launch,
        }
    }

    /// What comes before the workflow, undisturbed.
    pub async fn prepare(self, subject: &Subject) -> Result<()> {
        match self {
            Self::Registration => subject.wait_done(&Work(ENTITLEMENT.into())).await,
            Self::TokenRenewal => wait_working_kubeconfig(subject, "").await.map(drop),
            Self::IronicDeletion => {
                let spec = json!({"networkingService": {"enabled": true}});
                subject.apply(ironic::manifest(NAME, &spec)).await?;
                run_pods_until(subject, IRONIC, ironic::is_ready).await
            }
            Self::GitRepoDeletion => deploy_two_commits(subject, true).await,
            Self::GitRepoDeletionDuringItsJob => {
                subject
                    .apply(subject.object(NAME).context("no kind")?)
                    .await?;
                wait_job(subject, NAME).await
            }
            _ => Ok(()),
        }
    }

    pub async fn run(self, subject: &Subject) -> Result<()> {
        match self {
            Self::Registration => register_anew(subject).await,
            Self::TokenRenewal => renew_token(subject).await,
            Self::ReceiverRotation => rotate_receiver(subject).await,
            Self::IronicUpgrade => upgrade_ironic(subject).await,
            Self::CommitByJob => deploy_two_commits(subject, false).await,
            Self::CommitBuiltNatively => deploy_two_commits(subject, true).await,
            Self::IronicDeletion | Self::GitRepoDeletion | Self::GitRepoDeletionDuringItsJob => {
                let kind = subject.operator().own_kind().context("nothing to delete")?;
                subject.delete(kind, NAME).await?;
                subject.wait_gone(kind, NAME).await
            }
        }
    }
}

async fn register_anew(subject: &Subject) -> Result<()> {
    let before = subject.secret_data(ENTITLEMENT).await?;
    subject.see_work_done().await?;
    subject
        .put_secret(
            ENTITLEMENT,
            &[
                ("vendor", &before["vendor"]),
                ("token", "not a valid token"),
            ],
        )
        .await?;
    eventually("the same vendor and token", async || {
        ensure!(subject.secret_data(ENTITLEMENT).await? == before);
        Ok(())
    })
    .await
}

async fn wait_working_kubeconfig(subject: &Subject, other_than: &str) -> Result<String> {
    eventually("a new kubeconfig that works", async || {
        let data = subject.secret_data(KUBECONFIG).await?;
        let published = Kubeconfig::parse(data.get("value").context("no value")?)?;
        ensure!(published.token != other_than, "the old token");
        let token = published.token.clone();
        Api::new(Kubeconfig {
            server: subject.identity().server.clone(),
            ..published
        })?
        .read("/")
        .await?;
        Ok(token)
    })
    .await
}

/// A replaced account voids the token, so the renewal cannot be put off.
async fn renew_token(subject: &Subject) -> Result<()> {
    const ACCOUNT: &str = "capi-kubeconfig";
    let old = wait_working_kubeconfig(subject, "").await?;
    subject.delete(SERVICE_ACCOUNT, ACCOUNT).await?;
    subject
        .create(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT}}),
        )
        .await?;
    wait_working_kubeconfig(subject, &old).await.map(drop)
}

async fn rotate_receiver(subject: &Subject) -> Result<()> {
    let mut receiver = subject.object(NAME).context("no kind")?;
    let mut path = String::new();
    for secret in ["first", "second"] {
        subject
            .put_secret(secret, &[("token", &format!("the {secret} token"))])
            .await?;
        receiver["spec"]["secretRef"]["name"] = json!(secret);
        subject.apply(receiver.clone()).await?;
        let moved = |receiver: &Value| !["", &path].contains(&receiver.text("/status/webhookPath"));
        path = subject
            .wait_for(GIT_RECEIVER, NAME, moved)
            .await?
            .text("/status/webhookPath")
            .into();
    }
    Ok(())
}

async fn upgrade_ironic(subject: &Subject) -> Result<()> {
    let metadata = json!({"name": "database", "labels": {ironic::CONSENT_LABEL: "true"}});
    let credentials = json!({"username": "ironic", "password": "the database's password"});
    subject.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": credentials})).await?;
    for version in ["37.0", "38.0"] {
        let database =
            json!({"credentialsName": "database", "host": "database.invalid", "name": "ironic"});
        subject
            .apply(ironic::manifest(
                NAME,
                &json!({"version": version, "database": database}),
            ))
            .await?;
        let installed = |ironic: &Value| {
            ironic::is_ready(ironic) && ironic["status"]["installedVersion"] == version
        };
        run_pods_until(subject, IRONIC, installed).await?;
    }
    Ok(())
}

async fn deploy_two_commits(subject: &Subject, expect_bundles: bool) -> Result<()> {
    let mut gitrepo = subject.object(NAME).context("no kind")?;
    gitrepo["spec"]["pollingInterval"] = json!("1s");
    gitrepo["spec"]["paths"] = json!(["*"]);
    // The second commit changes one Bundle, adds one with values, and removes one.
    let (first, second) = (config_map("first"), config_map("second"));
    let chart = "helm:\n  chart: .\n  values:\n    replicas: 2\n";
    let commits: [&[(&str, &str)]; 2] = [
        &[("kept/app.yaml", &first), ("dropped/app.yaml", &first)],
        &[
            ("kept/app.yaml", &second),
            ("added/fleet.yaml", chart),
            ("added/Chart.yaml", "name: added\nversion: 1.0.0\n"),
        ],
    ];
    for files in commits {
        subject
            .repository
            .git(&["rm", "-r", "--quiet", "--ignore-unmatch", "dropped"])
            .await?;
        let commit = subject.repository.commit(files).await?;
        subject.apply(gitrepo.clone()).await?;
        let deployed = |repo: &Value| {
            repo["status"]["commit"] == *commit && repo["status"]["gitJobStatus"] == "Current"
        };
        run_pods_until(subject, GIT_REPO, deployed).await?;
        eventually("its Job to go and its Bundles to be current", async || {
            ensure!(subject.list(JOB).await?.is_empty(), "a Job is left");
            let bundles = subject.list(BUNDLE).await?;
            let is_current =
                |bundle: &Value| bundle["metadata"]["labels"]["fleet.cattle.io/commit"] == *commit;
            ensure!(
                !expect_bundles || (bundles.len() == 2 && bundles.iter().all(is_current)),
                "{bundles:?}"
            );
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// Plays the kubelet, letting every pod succeed or become ready, until the workflow's object is `done`.
async fn run_pods_until(
    subject: &Subject,
    kind: e2e::Kind,
    done: impl Fn(&Value) -> bool,
) -> Result<()> {
    eventually("the workflow to move on", async || {
        for pod in subject
            .list(POD)
            .await?
            .iter()
            .filter(|pod| pod["status"]["phase"] == "Pending")
        {
            let status = match pod.text("/metadata/ownerReferences/0/kind") {
                "Job" => json!({"phase": "Succeeded"}),
                _ => {
                    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
                }
            };
            subject.patch_status(POD, pod.name(), status).await?;
        }
        let object = subject.get(kind, NAME).await?;
        ensure!(done(&object), "{}", object["status"]);
        Ok(())
    })
    .await
}
