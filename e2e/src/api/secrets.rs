//! Helpers for Secrets. Every value that passes through is remembered, so that a scenario can check
//! that none has leaked.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Api;
use crate::{Object, kinds};

/// Keys whose values are public, though kept in a Secret.
const PUBLIC_KEYS: &[&str] = &[
    "api-url",
    "known_hosts",
    "namespace",
    "state",
    "username",
    "vendor",
];
/// Shorter values are not tracked, since they could occur in a log by chance.
const SHORTEST_SECRET: usize = 8;
/// A word this long inside a value, such as a token or a line of PEM, is a secret by itself.
const SHORTEST_FRAGMENT: usize = 60;

impl Api {
    /// Applies an Opaque Secret with exactly these keys.
    pub async fn put_secret(&self, name: &str, data: &[(&str, &str)]) -> Result<Value> {
        let data: BTreeMap<_, _> = data
            .iter()
            .map(|(key, value)| (*key, BASE64_STANDARD.encode(value)))
            .collect();
        self.apply(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name},
            "data": data,
        }))
        .await
    }

    /// The decoded data of a Secret, which must exist.
    pub async fn secret_data(&self, name: &str) -> Result<BTreeMap<String, String>> {
        Ok(secret_data(&self.get(kinds::SECRET, name).await?))
    }

    pub(crate) fn secrets_seen(&self) -> BTreeSet<String> {
        self.shared.secrets.lock().clone()
    }

    pub(super) fn remember_secrets(&self, answer: &Value) {
        let secrets = match answer.text("/kind") {
            "Secret" => std::slice::from_ref(answer),
            "SecretList" => answer.items("/items"),
            _ => return,
        };
        let mut seen = self.shared.secrets.lock();
        for (key, value) in secrets.iter().flat_map(secret_data) {
            if PUBLIC_KEYS.contains(&key.as_str()) || value.trim().len() < SHORTEST_SECRET {
                continue;
            }
            let fragments = value
                .split_whitespace()
                .filter(|word| word.len() >= SHORTEST_FRAGMENT);
            seen.extend(fragments.map(str::to_owned));
            seen.insert(value.trim().to_owned());
        }
    }
}

fn secret_data(secret: &Value) -> BTreeMap<String, String> {
    let entries = secret["data"].as_object().into_iter().flatten();
    entries
        .map(|(key, encoded)| {
            let bytes = BASE64_STANDARD.decode(encoded.text("")).unwrap_or_default();
            (key.clone(), String::from_utf8_lossy(&bytes).into_owned())
        })
        .collect()
}
