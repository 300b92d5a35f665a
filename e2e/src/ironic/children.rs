//! An Ironic's stored children, in a form that can be compared between namespaces.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::SERVICE_MONITOR;
use crate::kinds::{DAEMON_SET, DEPLOYMENT, INGRESS, IRONIC, JOB, SECRET, SERVICE};
use crate::{Api, Object};

const API_DIGEST: &str = "/spec/template/metadata/annotations/ironic.metal3.io~1api-secret-version";
const DAEMON_SET_REVISION: &str = "/metadata/annotations/deprecated.daemonset.template.generation";

/// One Ironic's objects, each under `Kind name`.
pub type Children = Map<String, Value>;

/// The children of every Ironic in the namespace, without what is random or the server's own.
pub async fn children(api: &Api) -> Result<BTreeMap<String, Children>> {
    let mut objects = Vec::new();
    for kind in [
        DEPLOYMENT,
        DAEMON_SET,
        JOB,
        SERVICE,
        INGRESS,
        SERVICE_MONITOR,
        SECRET,
    ] {
        objects.extend(api.list(kind).await?);
    }
    let mut all = BTreeMap::new();
    for ironic in api.list(IRONIC).await? {
        let mut own = Children::new();
        for object in objects.iter().filter(|object| is_child(object, &ironic)) {
            let object = comparable(object.clone(), &ironic)?;
            own.insert(
                format!("{} {}", object.text("/kind"), object.name()),
                object,
            );
        }
        all.insert(ironic.name().to_owned(), own);
    }
    Ok(all)
}

/// The exact pod template of every Deployment and DaemonSet, each under `Kind name`.
pub async fn pod_templates(api: &Api) -> Result<Children> {
    let mut templates = Children::new();
    for kind in [DEPLOYMENT, DAEMON_SET] {
        for workload in api.list(kind).await? {
            let name = format!("{} {}", kind.kind, workload.name());
            templates.insert(name, workload["spec"]["template"].clone());
        }
    }
    Ok(templates)
}

fn is_child(object: &Value, ironic: &Value) -> bool {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    let is_credentials = object["kind"] == SECRET.kind
        && object.name() == ironic.text("/spec/apiCredentialsName")
        && has_generated_credentials(ironic);
    is_credentials
        || owners
            .any(|owner| owner["uid"] == ironic["metadata"]["uid"] && owner["controller"] == true)
}

fn has_generated_credentials(ironic: &Value) -> bool {
    let prefix = format!("{}-service-", ironic.name());
    ironic.text("/spec/apiCredentialsName").starts_with(&prefix)
}

fn comparable(mut object: Value, ironic: &Value) -> Result<Value> {
    let mut random = vec![
        (object.text("/metadata/uid").to_owned(), "UID"),
        (ironic.text("/metadata/uid").to_owned(), "OWNER"),
        (ironic.text("/metadata/namespace").to_owned(), "NAMESPACE"),
    ];
    let mut blanked = vec!["/spec/clusterIP", "/spec/clusterIPs", DAEMON_SET_REVISION];
    if has_generated_credentials(ironic) {
        random.push((
            ironic.text("/spec/apiCredentialsName").to_owned(),
            "CREDENTIALS",
        ));
        blanked.extend([API_DIGEST, "/data/password", "/data/htpasswd"]);
    }
    for pointer in blanked {
        if let Some(value) = object.pointer_mut(pointer) {
            *value = json!("RANDOM");
        }
    }
    object["status"].take();
    // These digests cover random names.
    if let Some(labels) = object["metadata"]["labels"].as_object_mut() {
        for (key, digest) in labels {
            if key.starts_with("ironic.quintet.dev/") {
                *digest = json!("RANDOM");
            }
        }
    }
    for field in [
        "creationTimestamp",
        "generation",
        "managedFields",
        "resourceVersion",
    ] {
        object["metadata"][field].take();
    }
    let replace = |text: String, (value, name): &(String, &str)| text.replace(value, name);
    Ok(serde_json::from_str(
        &random.iter().fold(object.to_string(), replace),
    )?)
}
