//! The rules for `spec.database`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;
use operator_core::pod::literal;

use super::Violations;
use super::text::breaks_a_line;
use crate::api::{Database, IronicSpec, Overrides};
use crate::names::{DATABASE_OVERRIDES_LABEL, DATABASE_TLS_VOLUME, DATABASE_VOLUME};
use crate::overlay::overridden_database_fields;
use crate::pods;

/// The live workload.
#[derive(Clone, Copy)]
pub struct Running<'a> {
    pub pod: &'a PodSpec,
    /// The workload's labels, not its pod's.
    pub labels: &'a BTreeMap<String, String>,
}

pub fn check(spec: &IronicSpec, running: Option<Running<'_>>, found: &mut Violations) {
    let Some(database) = &spec.database else {
        return;
    };
    for (field, value) in [
        ("database.credentialsName", &database.credentials_name),
        ("database.host", &database.host),
        ("database.name", &database.name),
    ] {
        found.add_if(value.trim().is_empty(), field, "is required");
    }
    if let Some(running) = running
        && pods::mounted_secret(running.pod, DATABASE_VOLUME).is_some()
    {
        unchanged(database, &spec.overrides, running, found);
    }
}

/// Refuses a change of database. A reconcile never sees the previous spec, so it compares with the
/// running pod, except for fields that an override sets there.
fn unchanged(
    database: &Database,
    overrides: &Overrides,
    running: Running<'_>,
    found: &mut Violations,
) {
    let mut hidden = overridden_database_fields(overrides);
    if let Some(earlier) = running.labels.get(DATABASE_OVERRIDES_LABEL) {
        hidden.extend(earlier.split('.'));
    }
    let variable = |name: &str| pods::variable(running.pod, name);
    let secret = |volume: &str| Some(pods::mounted_secret(running.pod, volume).unwrap_or_default());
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
        // A pod built by upstream or an earlier release may have the value unescaped and untrimmed.
        // A value with a line break may be corrected.
        let spellings = [wanted.trim().to_owned(), literal(wanted.trim())];
        let differs = |in_use: &&str| {
            spellings.iter().all(|text| text != in_use.trim()) && !breaks_a_line(in_use)
        };
        if let Some(in_use) = in_use.filter(differs).filter(|_| !hidden.contains(&name)) {
            let problem = format!("cannot be changed while Ironic runs with {in_use:?}");
            found.add(&format!("database.{name}"), problem);
        }
    }
}
