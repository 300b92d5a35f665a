//! The rules for `spec.database`.

use k8s_openapi::api::core::v1::PodSpec;

use super::Violations;
use crate::{
    api::{Database, IronicSpec, Overrides},
    build::{DATABASE_TLS_VOLUME, DATABASE_VOLUME},
    names::IRONIC_CONTAINER,
    pods,
};

pub fn check(spec: &IronicSpec, running: Option<&PodSpec>, found: &mut Violations) {
    let Some(database) = &spec.database else {
        return;
    };
    for (field, value) in [
        ("database.credentialsName", &database.credentials_name),
        ("database.host", &database.host),
        ("database.name", &database.name),
    ] {
        found.add_if(value.is_empty(), field, "is required");
    }
    if let Some(pod) = running.filter(|pod| pods::mounted_secret(pod, DATABASE_VOLUME).is_some()) {
        unchanged(database, &spec.overrides, pod, found);
    }
}

/// A pass never sees the previous spec, so the running pod stands for it, where no override hides it.
fn unchanged(database: &Database, overrides: &Overrides, pod: &PodSpec, found: &mut Violations) {
    let variable = |name: &str| {
        let containers = overrides.containers.iter();
        let given = containers.filter(|container| container.name == IRONIC_CONTAINER);
        let hidden = given
            .flat_map(|c| c.env.iter().flatten())
            .any(|v| v.name == name);
        pods::variable(pod, name).filter(|_| !hidden)
    };
    let secret = |volume: &str| {
        let hidden = overrides.volumes.iter().any(|given| given.name == volume);
        (!hidden).then(|| pods::mounted_secret(pod, volume).unwrap_or_default())
    };
    for (name, wanted, in_use) in [
        (
            "credentialsName",
            &database.credentials_name,
            secret(DATABASE_VOLUME),
        ),
        ("host", &database.host, variable("MARIADB_HOST")),
        ("name", &database.name, variable("MARIADB_DATABASE")),
        (
            "tlsCertificateName",
            &database.tls_certificate_name,
            secret(DATABASE_TLS_VOLUME),
        ),
    ] {
        if let Some(in_use) = in_use.filter(|in_use| in_use != wanted) {
            let problem = format!("cannot be changed while Ironic runs with {in_use:?}");
            found.add(&format!("database.{name}"), problem);
        }
    }
}
