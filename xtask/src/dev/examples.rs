//! The manifests in `deploy/<operator>/examples`.

use anyhow::{Context, Result, ensure};
use e2e::kinds::GIT_REPO;
use e2e::{Kind, Object, Operator, Scenario, manifests};
use serde_json::Value;

use super::Session;

/// The example objects, as the API server stored them.
pub struct Examples(Vec<Value>);

impl Examples {
    pub(super) async fn apply(session: &Session) -> Result<Self> {
        let scenarios = session.operators.iter().map(|(_, scenario)| scenario);
        let running: Vec<_> = scenarios.map(Scenario::operator).collect();
        let mut objects = Vec::new();
        for operator in Operator::with_acted_on(&running) {
            objects.extend(manifests::read_dir(
                &operator.deploy_dir().join("examples"),
            )?);
        }
        // The examples include no Namespace, because `kubectl delete -f` would delete it with all
        // its contents.
        for name in objects
            .iter()
            .map(namespace)
            .filter(|name| !name.is_empty())
        {
            session.admin.ensure_namespace(name).await?;
        }

        let mut stored = Vec::new();
        for mut object in objects {
            if object["kind"] == GIT_REPO.kind {
                object["spec"]["repo"] = session.repository.url().into();
                object["spec"]["branch"] = "main".into();
            }
            let what = format!("cannot apply the example {}", title(&object));
            stored.push(session.admin.apply(object).await.context(what)?);
        }
        Ok(Self(stored))
    }

    /// The examples of one kind, of which there must be some.
    pub fn of(&self, kind: Kind) -> Result<Vec<&Value>> {
        let found: Vec<_> = self
            .0
            .iter()
            .filter(|object| object["kind"] == kind.kind)
            .collect();
        ensure!(!found.is_empty(), "the examples hold no {}", kind.kind);
        Ok(found)
    }
}

/// Such as `Secret flux-system/token`.
pub fn title(object: &Value) -> String {
    format!(
        "{} {}/{}",
        object.text("/kind"),
        namespace(object),
        object.name()
    )
}

pub fn namespace(object: &Value) -> &str {
    object.text("/metadata/namespace")
}
