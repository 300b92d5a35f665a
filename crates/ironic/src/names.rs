//! The names, labels and annotations that other programs rely on.

use crate::version::Version;

pub const FINALIZER: &str = "ironic.metal3.io";

/// With the value `true`, its owner's consent to the use of a Secret or ConfigMap.
pub const CONSENT_LABEL: &str = "environment.metal3.io/ironic-standalone-operator";
pub const APP_LABEL: &str = "ironic.metal3.io/app";
pub const INSTANCE_LABEL: &str = "ironic.metal3.io/instance";
pub const IRONIC_LABEL: &str = "ironic.metal3.io/ironic";
pub const MANAGED_LABEL: &str = "ironic.metal3.io/managed";
pub const VERSION_LABEL: &str = "ironic.metal3.io/version";

/// On a workload, the fields of `spec.database` whose value in the pod comes from an override,
/// joined by dots.
pub const DATABASE_OVERRIDES_LABEL: &str = "ironic.metal3.io/database-overrides";
/// On a workload, marks a migration that keeps the version, such as for a new image. It is set at
/// the rollout, and removed when the `post` Job is done.
pub const MIGRATION_OWED_LABEL: &str = "ironic.metal3.io/migration-owed";

/// On a workload, the digest of the spec that its template was built from.
pub const SPEC_LABEL: &str = "ironic.quintet.dev/spec";
/// On a workload, the digest of the template that we last wrote whole.
pub const TEMPLATE_LABEL: &str = "ironic.quintet.dev/template";
/// On a workload, the digests of the overrides that need the `Overrides` gate, joined by dots.
pub const OVERRIDES_LABEL: &str = "ironic.quintet.dev/overrides";
/// On a workload without a database, which CA bundles its pod started with.
pub const CA_LABEL: &str = "ironic.quintet.dev/ca";

/// On a workload, the Unix time at which its restart began to wait for busy hosts.
pub const HELD_SINCE_LABEL: &str = "ironic.quintet.dev/restart-held-since";
/// On an Ironic: a restart that waits for hosts may go ahead. The operator then takes it off.
pub const RESTART_NOW: &str = "ironic.quintet.dev/restart-now";

pub const IRONIC_CONTAINER: &str = "ironic";
pub const HTTPD_CONTAINER: &str = "httpd";
pub const LOGS_CONTAINER: &str = "ramdisk-logs";
pub const DNSMASQ_CONTAINER: &str = "dnsmasq";
pub const KEEPALIVED_CONTAINER: &str = "keepalived";
pub const EXPORTER_CONTAINER: &str = "ironic-prometheus-exporter";
pub const DOWNLOADER_CONTAINER: &str = "ramdisk-downloader";

/// Every container that `overrides.containers` can change.
pub const CONTAINERS: [&str; 8] = [
    IRONIC_CONTAINER,
    HTTPD_CONTAINER,
    LOGS_CONTAINER,
    DNSMASQ_CONTAINER,
    KEEPALIVED_CONTAINER,
    EXPORTER_CONTAINER,
    Phase::Pre.container(),
    Phase::Post.container(),
];

pub const CREDENTIALS_VOLUME: &str = "ironic-auth";
pub const DATABASE_VOLUME: &str = "auth-mariadb";
pub const DATABASE_TLS_VOLUME: &str = "cert-mariadb";

pub const TRUSTED_CA_VARIABLE: &str = "WEBSERVER_CACERT_FILE";
pub const TLS_CA_VARIABLE: &str = "IRONIC_CACERT_FILE";
pub const NETWORKING_HOST_VARIABLE: &str = "IRONIC_NETWORKING_JSON_RPC_HOST";
pub const RPC_PORT_VARIABLE: &str = "IRONIC_JSON_RPC_PORT";
pub const OLDER_RPC_PORT_VARIABLE: &str = "OS_JSON_RPC__PORT";
pub const DHCP_RANGE_VARIABLE: &str = "DHCP_RANGE";
pub const SENSOR_INTERVAL_VARIABLE: &str = "OS_SENSOR_DATA__INTERVAL";

pub const API_PORT: &str = "ironic-api";
pub const IMAGE_PORT: &str = "image-svc";
pub const IMAGE_TLS_PORT: &str = "image-svc-tls";
pub const METRICS_PORT: &str = "metrics";

/// The two database migrations of an upgrade, before and after the rollout.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pre,
    Post,
}

impl Phase {
    pub const fn container(self) -> &'static str {
        match self {
            Self::Pre => "database-upgrade",
            Self::Post => "online-data-migrations",
        }
    }
}

/// The names of one Ironic's children. Its Service and Ingress have the Ironic's own.
#[derive(Clone, Copy, Debug)]
pub struct Names<'a>(pub &'a str);

impl Names<'_> {
    /// The Deployment or DaemonSet.
    pub fn workload(self) -> String {
        format!("{}-service", self.0)
    }

    pub fn credentials_prefix(self) -> String {
        format!("{}-service-", self.0)
    }

    pub fn service_monitor(self) -> String {
        format!("{}-metrics", self.0)
    }

    pub fn ingress_certificate(self) -> String {
        format!("{}-ingress-tls", self.0)
    }

    pub fn networking_deployment(self) -> String {
        format!("{}-networking", self.0)
    }

    pub fn networking_service(self) -> String {
        format!("{}-networking-service", self.0)
    }

    pub fn switch_config(self) -> String {
        format!("{}-switch-config", self.0)
    }

    pub fn switch_credentials(self) -> String {
        format!("{}-switch-credentials", self.0)
    }

    pub fn job(self, phase: Phase, installed: Option<&str>, target: Version) -> String {
        format!("{}{target}", self.job_prefix(phase, installed))
    }

    /// What the Jobs of all upgrades from `installed` start with.
    pub fn job_prefix(self, phase: Phase, installed: Option<&str>) -> String {
        let phase = match phase {
            Phase::Pre => "pre",
            Phase::Post => "post",
        };
        format!("{}-{phase}-{}-to-", self.0, installed.unwrap_or("none"))
    }
}
