//! A container's environment, built in order.

use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector, SecretKeySelector};
use operator_core::pod::literal;

use super::{Site, non_empty};
use crate::linked::Role;

#[derive(Default)]
pub struct Env(Vec<EnvVar>);

impl Env {
    /// Adds a variable with its value trimmed, unless that leaves it empty.
    #[expect(clippy::needless_pass_by_value, reason = "takes numbers and flags too")]
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.set_whole(name, value.to_string().trim());
    }

    /// Adds a variable that arrives exactly as written, unless its value is empty.
    pub fn set_whole(&mut self, name: &str, value: &str) {
        self.0.extend(non_empty(literal(value)).map(|value| EnvVar {
            name: name.to_owned(),
            value: Some(value),
            value_from: None,
        }));
    }

    pub fn set_from_pod(&mut self, name: &str, path: &str) {
        let source = EnvVarSource {
            field_ref: Some(ObjectFieldSelector {
                api_version: Some("v1".to_owned()),
                field_path: path.to_owned(),
            }),
            ..Default::default()
        };
        self.set_from(name, source);
    }

    pub fn set_htpasswd(&mut self, site: &Site<'_>) {
        let Some(credentials) = site.contents.get(&Role::Api) else {
            return;
        };
        let source = EnvVarSource {
            secret_key_ref: Some(SecretKeySelector {
                name: credentials.name.clone(),
                key: "htpasswd".to_owned(),
                optional: None,
            }),
            ..Default::default()
        };
        self.set_from("IRONIC_HTPASSWD", source);
    }

    fn set_from(&mut self, name: &str, source: EnvVarSource) {
        self.0.push(EnvVar {
            name: name.to_owned(),
            value: None,
            value_from: Some(source),
        });
    }

    pub fn finish(self) -> Option<Vec<EnvVar>> {
        non_empty(self.0)
    }
}

/// Joins the items without the space around each, such as the final newline of a YAML block.
pub fn join(items: impl IntoIterator<Item = impl AsRef<str>>, separator: &str) -> String {
    let items = items
        .into_iter()
        .map(|item| item.as_ref().trim().to_owned());
    items.collect::<Vec<_>>().join(separator)
}
