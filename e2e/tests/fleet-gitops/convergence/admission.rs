//! An admission webhook for one namespace, which lets a test decide what the API server does with a write.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::pki::Authority;
use e2e::web::{self, Server};
use e2e::{Api, Kind, Object, eventually};
use serde_json::{Value, json};

const CONFIGURATION: Kind = Kind::new(
    "admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration",
);

pub enum Verdict {
    Allow,
    /// Allow it with this JSON patch.
    Change(Value),
    Refuse,
    Hang,
}

pub struct Admission {
    api: Api,
    server: Server,
}

impl Admission {
    /// Returns once `judge` sees each object that is written to `resources` in the client's namespace.
    pub async fn install(
        api: &Api,
        resources: &[&str],
        judge: impl Fn(&Value) -> Verdict + Send + Sync + 'static,
    ) -> Result<Self> {
        let authority = Authority::new()?;
        let server = Server::start_tls(&authority.issue(&["127.0.0.1"])?, move |request| {
            let review: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            let verdict = if is_probe(&review) {
                Verdict::Allow
            } else {
                judge(&review["request"]["object"])
            };
            async move { web::response(200, answer(&review, verdict).await.to_string()) }
        })
        .await?;

        let rule = |resources: &[&str]| json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources});
        api.create(json!({
            "apiVersion": CONFIGURATION.api_version,
            "kind": CONFIGURATION.kind,
            "metadata": {"name": api.namespace()},
            "webhooks": [{
                "name": "judge.example.com",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": {"url": server.url(), "caBundle": BASE64_STANDARD.encode(authority.certificate())},
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace()}},
                "rules": [rule(resources), rule(&["limitranges"])],
            }],
        }))
        .await?;

        // The API server learns of a webhook through a watch.
        let probe =
            json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "probe"}});
        let path = format!("{}?dryRun=All", api.collection_of(&probe).await?);
        eventually("the admission webhook to be called", async || {
            api.call("POST", &path, "application/json", &probe).await?;
            ensure!(!server.requests().is_empty(), "not yet");
            Ok(())
        })
        .await?;
        Ok(Self {
            api: api.clone(),
            server,
        })
    }

    /// Waits until an object whose name starts like this has been judged.
    pub async fn wait_asked_about(&self, prefix: &str) -> Result<()> {
        eventually(&format!("a write of {prefix}"), async || {
            for request in self.server.requests() {
                let review: Value = serde_json::from_slice(request.body())?;
                if review["request"]["object"].name().starts_with(prefix) {
                    return Ok(());
                }
            }
            anyhow::bail!("none yet")
        })
        .await
    }

    /// The server goes with it, so writes fail until the API server has noticed.
    pub async fn remove(self) -> Result<()> {
        self.api.delete(CONFIGURATION, self.api.namespace()).await
    }
}

fn is_probe(review: &Value) -> bool {
    review["request"]["resource"]["resource"] == "limitranges"
}

async fn answer(review: &Value, verdict: Verdict) -> Value {
    let mut response = match verdict {
        Verdict::Allow => json!({"allowed": true}),
        Verdict::Change(patch) => {
            json!({"allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())})
        }
        Verdict::Refuse => json!({"allowed": false, "status": {"message": "frozen by policy"}}),
        Verdict::Hang => std::future::pending().await,
    };
    response["uid"] = review["request"]["uid"].clone();
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
