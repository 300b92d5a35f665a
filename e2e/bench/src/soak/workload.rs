//! The changes that one operator has to follow.

use anyhow::{Result, ensure};
use e2e::git::Repository;
use e2e::kinds::{BUNDLE, DEPLOYMENT, GIT_RECEIVER, GIT_REPO, IRONIC, JOB, POD, SECRET};
use e2e::{
    ApiError, GitServer, Kind, Object, Objects, Scenario, Work, eventually_within, patience, web,
};
use fastrand::Rng;
use serde_json::{Value, json};

use super::subject::Subject;

/// The most objects of an operator's own kind at one time.
const POPULATION: usize = 4;

pub struct Workload<'a> {
    subject: &'a Subject,
    api: &'a Scenario,
    rng: Rng,
    repository: Repository,
    commit: String,
    /// No name is used twice, so that whatever is kept by name would pile up.
    alive: Vec<String>,
}

impl<'a> Workload<'a> {
    pub async fn new(subject: &'a Subject, git: &GitServer, rng: Rng) -> Result<Self> {
        let api = &subject.scenario;
        let mut workload = Self {
            subject,
            api,
            rng,
            repository: git.create(api.namespace()).await?,
            commit: String::new(),
            alive: Vec::new(),
        };
        workload.push().await?;
        Ok(workload)
    }

    /// Makes one random change.
    pub async fn step(&mut self) -> Result<()> {
        let objects = match self.api.operator().work() {
            Work::Secret { name, key } => return self.touch_secret(name, key).await,
            Work::Objects(objects) => objects,
        };
        let kind = objects.kind;
        self.run_pods(true).await?;
        let wanted = self.rng.usize(..=POPULATION);
        let Some(name) = self.alive.get(wanted).cloned() else {
            return match self.alive.len() {
                POPULATION => self.delete_oldest(kind).await,
                _ => self.create(objects).await,
            };
        };
        match self.rng.u8(..3) {
            0 => self.delete_oldest(kind).await,
            1 => self.edit(kind, &name).await,
            _ => self.disturb(&name).await,
        }
    }

    /// Sees the work done, then deletes every object and sees it go.
    pub async fn drain(mut self) -> Result<()> {
        let (name, limit) = (&self.subject.name, 5 * patience());
        eventually_within(&format!("{name} to catch up"), limit, async || {
            self.run_pods(false).await?;
            self.check_done().await
        })
        .await?;
        let Some(own) = self.api.operator().own_kind() else {
            return Ok(());
        };
        while !self.alive.is_empty() {
            self.delete_oldest(own).await?;
        }
        eventually_within(&format!("{name} to clean up"), limit, async || {
            for kind in [own, BUNDLE, DEPLOYMENT, JOB, POD, SECRET] {
                let left = self.api.list(kind).await?;
                let names: Vec<_> = left.iter().map(Object::name).collect();
                ensure!(names.is_empty(), "{} {names:?}", kind.kind);
            }
            Ok(())
        })
        .await
    }

    async fn check_done(&self) -> Result<()> {
        let kind = match *self.api.operator().work() {
            Work::Secret { name, key } => {
                let value = self.api.secret_data(name).await?.remove(key);
                ensure!(value.is_some_and(|value| !value.starts_with("damaged")));
                return Ok(());
            }
            Work::Objects(Objects { kind, .. }) => kind,
        };
        for name in &self.alive {
            let object = self.api.get(kind, name).await?;
            let (status, generation) = (&object["status"], &object["metadata"]["generation"]);
            let ready = object.condition("Ready");
            let is_done = if kind == GIT_REPO {
                status["commit"] == self.commit
                    && status["gitJobStatus"] == "Current"
                    && status["observedGeneration"] == *generation
            } else {
                ready["status"] == "True" && ready["observedGeneration"] == *generation
            };
            ensure!(is_done, "{name}: {status}");
        }
        Ok(())
    }

    async fn touch_secret(&mut self, name: &str, key: &str) -> Result<()> {
        // Damage is rare, since the operator backs off from a writer that keeps undoing its work.
        let edit = match self.rng.u8(..8) {
            0 => return self.api.delete(SECRET, name).await,
            1 => json!({"stringData": {key: format!("damaged {}", self.word())}}),
            _ => json!({"metadata": {"annotations": {"soak": self.word()}}}),
        };
        unless_gone(self.api.patch(SECRET, name, edit).await)
    }

    async fn create(&mut self, objects: &Objects) -> Result<()> {
        let kind = objects.kind;
        let name = format!("soak-{}", self.word());
        let labels = json!({"fleet.cattle.io/shard-ref": self.api.namespace()});
        let object = |kind: Kind, spec: Value| {
            let metadata = json!({"name": name, "labels": labels});
            json!({"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, "spec": spec})
        };
        let mut follower =
            json!({"repo": self.repository.url(), "branch": "main", "pollingInterval": "10s"});
        let spec = match kind {
            GIT_RECEIVER => {
                self.rotate_token(&name).await?;
                // No operator has this namespace's shard, so it is only there to be woken.
                self.api.create(object(GIT_REPO, follower)).await?;
                json!({"type": "gitlab", "secretRef": {"name": name}})
            }
            GIT_REPO => {
                self.rotate_token(&name).await?;
                follower["helmSecretName"] = json!(name);
                follower["paths"] = json!(["*"]);
                follower
            }
            _ => {
                if objects.needs_token {
                    self.rotate_token(&name).await?;
                }
                (objects.spec)(&name, self.repository.url())
            }
        };
        self.api.create(object(kind, spec)).await?;
        self.alive.push(name);
        Ok(())
    }

    async fn edit(&mut self, kind: Kind, name: &str) -> Result<()> {
        let spec = match kind {
            GIT_RECEIVER => return self.rotate_token(name).await,
            GIT_REPO if self.rng.bool() => return self.rotate_token(name).await,
            GIT_REPO => json!({"paths": self.rng.choice([["*"], ["plain"], ["chart"]])}),
            IRONIC => {
                json!({"nodeSelector": {"soak": self.word()}, "networkingService": {"enabled": self.rng.bool()}})
            }
            _ => return Ok(()),
        };
        self.api
            .patch(kind, name, json!({"spec": spec}))
            .await
            .map(drop)
    }

    /// Does what the world outside the cluster, or a careless person inside it, would.
    async fn disturb(&mut self, name: &str) -> Result<()> {
        let path = match self.api.operator().own_kind() {
            Some(IRONIC) => {
                return self
                    .api
                    .delete(DEPLOYMENT, &format!("{name}-service"))
                    .await;
            }
            Some(GIT_RECEIVER) => self
                .api
                .get(GIT_RECEIVER, name)
                .await?
                .text("/status/webhookPath")
                .to_owned(),
            Some(GIT_REPO) => String::new(),
            _ => return Ok(()),
        };
        self.push().await?;
        let secret = self.api.secret_data(name).await?;
        let token = secret.get("token").map_or("", String::as_str);
        let project = json!({"git_http_url": self.repository.url()});
        let body = json!({"ref": "refs/heads/main", "after": self.commit, "project": project});
        let headers = [("x-gitlab-event", "Push Hook"), ("x-gitlab-token", token)];
        let url = format!("{}{path}", self.subject.replica.webhook_url());
        // Any answer will do: the API server may be failing, or the path out of date.
        web::post(&url, &headers, body.to_string()).await.map(drop)
    }

    async fn delete_oldest(&mut self, kind: Kind) -> Result<()> {
        let name = self.alive.remove(0);
        for kind in [kind, GIT_REPO, SECRET] {
            self.api.delete(kind, &name).await?;
        }
        Ok(())
    }

    async fn rotate_token(&mut self, name: &str) -> Result<()> {
        let token = format!("token-{}", self.word());
        self.api
            .put_secret(name, &[("token", &token)])
            .await
            .map(drop)
    }

    async fn push(&mut self) -> Result<()> {
        let word = self.word();
        let manifest = format!("kind: ConfigMap\ndata: {{word: {word}}}\n");
        let settings = format!("helm:\n  chart: .\n  values: {{word: {word}}}\n");
        let files = [
            ("plain/app.yaml", manifest.as_str()),
            ("chart/fleet.yaml", &settings),
            ("chart/Chart.yaml", "name: chart\nversion: 1.0.0\n"),
        ];
        self.commit = self.repository.commit(&files).await?;
        Ok(())
    }

    /// Plays the kubelet.
    async fn run_pods(&mut self, may_fail: bool) -> Result<()> {
        for pod in self.api.list(POD).await? {
            let status = match (
                pod.text("/status/phase"),
                pod.text("/metadata/ownerReferences/0/kind"),
            ) {
                ("Pending", "Job") if may_fail && self.rng.u8(..5) == 0 => {
                    json!({"phase": "Failed"})
                }
                ("Pending", "Job") => json!({"phase": "Succeeded"}),
                ("Pending", _) => {
                    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
                }
                _ => continue,
            };
            unless_gone(self.api.patch_status(POD, pod.name(), status).await)?;
        }
        Ok(())
    }

    fn word(&mut self) -> String {
        (0..10).map(|_| self.rng.lowercase()).collect()
    }
}

fn unless_gone(outcome: Result<Value>) -> Result<()> {
    match outcome {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|error: &ApiError| error.code == 404) =>
        {
            Ok(())
        }
        other => other.map(drop),
    }
}
