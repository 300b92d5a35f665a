//! The `Ironic` resource.
//!
//! An empty string means "not set", as it does for the Go clients of this API. Doc comments on
//! fields become their descriptions in the CRD.

mod host;
mod networking;
mod overrides;
mod rules;
mod schema;
mod service_monitor;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use operator_core::conditions::{self, READY};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use host::BareMetalHost;
pub use networking::{
    Dhcp, DhcpRange, Ingress, Networking, NetworkingService, PortMode, ProviderNetwork,
};
pub use overrides::{AgentImage, OverrideMode, Overrides};
pub use schema::crds;
pub use service_monitor::{Endpoint, ServiceMonitor, ServiceMonitorSpec};

use crate::names::{API_PORT, IMAGE_PORT, IMAGE_TLS_PORT};

/// How Ironic is installed.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "ironic.metal3.io",
    version = "v1alpha1",
    kind = "Ironic",
    namespaced,
    status = "IronicStatus",
    doc = "An installation of Ironic, the bare-metal provisioning service.",
    printcolumn(
        name = "Requested Version",
        type_ = "string",
        json_path = ".status.requestedVersion",
        priority = 1
    ),
    printcolumn(
        name = "Installed Version",
        type_ = "string",
        json_path = ".status.installedVersion"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message"
    )
)]
#[expect(
    clippy::duplicated_attributes,
    reason = "the columns have the same type"
)]
#[serde(remote = "Self", default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::spec()))]
pub struct IronicSpec {
    /// Secret with the API's `username` and `password`. When empty, one is generated and named here.
    pub api_credentials_name: String,
    /// External SQL database. Without one, a pod restart erases Ironic's state.
    pub database: Option<Database>,
    /// The agent ramdisk that machines boot.
    pub deploy_ramdisk: DeployRamdisk,
    /// Further options for `ironic.conf`.
    pub extra_config: Vec<ExtraConfig>,
    /// Run Ironic on every selected node. Needs a database and the `HighAvailability` feature gate.
    pub high_availability: bool,
    /// Images to use in place of the operator's.
    pub images: Images,
    /// What inspection collects.
    pub inspection: Inspection,
    /// Addresses, ports and DHCP.
    pub networking: Networking,
    /// The service that configures switch ports.
    pub networking_service: NetworkingService,
    /// Labels of the nodes that may run the pods.
    pub node_selector: BTreeMap<String, String>,
    /// Changes made to the generated pods, last of all.
    pub overrides: Overrides,
    /// The exporter of hardware sensor data.
    pub prometheus_exporter: Option<Exporter>,
    /// Certificates and trust.
    pub tls: Tls,
    /// Ironic's version, such as "38.0", or "latest". When empty, the operator's `--ironic-version`, else
    /// the one that is installed, else the newest release.
    #[schemars(length(max = 32), extend("x-kubernetes-validations" = rules::version()))]
    pub version: String,
}

// An Ironic may have no `spec` at all, and serde accepts a missing field only if its type
// deserializes as an `Option`. `remote = "Self"` above turns the derived code into inherent
// functions, which these impls wrap.
impl<'de> Deserialize<'de> for IronicSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(transparent)]
        struct Present(#[serde(with = "IronicSpec")] IronicSpec);

        let spec = Option::<Present>::deserialize(deserializer)?;
        Ok(spec.map(|present| present.0).unwrap_or_default())
    }
}

impl Serialize for IronicSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl IronicSpec {
    /// The exporter's settings, if it is enabled.
    pub fn exporter(&self) -> Option<&Exporter> {
        self.prometheus_exporter
            .as_ref()
            .filter(|exporter| exporter.enabled)
    }

    pub fn wants_service_monitor(&self) -> bool {
        self.exporter()
            .is_some_and(|exporter| !exporter.disable_service_monitor)
    }

    /// The Service's port for images. There is none with high availability, because each replica
    /// serves only its own images.
    pub fn image_port(&self) -> Option<(&'static str, i32)> {
        if self.high_availability {
            None
        } else if self.tls.covers_virtual_media() {
            Some((IMAGE_TLS_PORT, 8443))
        } else {
            Some((IMAGE_PORT, 8080))
        }
    }

    /// The names and numbers of the Service's ports, except the exporter's.
    pub fn fixed_service_ports(&self) -> impl Iterator<Item = (&'static str, i32)> {
        let api = (API_PORT, if self.tls.enabled() { 443 } else { 80 });
        [api].into_iter().chain(self.image_port())
    }
}

/// A MySQL-compatible database. It can be added or removed, but not changed.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::database()))]
pub struct Database {
    /// Secret with the database's `username` and `password`.
    #[schemars(length(min = 1))]
    pub credentials_name: String,
    /// Host name or address of the server.
    #[schemars(length(min = 1), extend("x-kubernetes-validations" = rules::line()))]
    pub host: String,
    /// Name of the database.
    #[schemars(length(min = 1), extend("x-kubernetes-validations" = rules::line()))]
    pub name: String,
    /// Secret with the certificate that verifies the server.
    #[serde(default)]
    pub tls_certificate_name: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct DeployRamdisk {
    /// Do not download the ramdisk when the pod starts.
    pub disable_downloader: bool,
    /// Added to the ramdisk's kernel command line.
    #[schemars(extend("x-kubernetes-validations" = rules::line()))]
    pub extra_kernel_params: String,
    /// Public key that may log in to the ramdisk.
    #[schemars(extend("x-kubernetes-validations" = rules::line()))]
    pub ssh_key: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub struct ExtraConfig {
    /// Section of `ironic.conf`; `DEFAULT` when empty.
    pub group: String,
    /// Name of the option; `-` counts as `_`. An entry without one is ignored, with a warning.
    pub name: String,
    /// Value of the option. An entry without one is ignored, with a warning.
    pub value: String,
}

impl ExtraConfig {
    pub fn is_complete(&self) -> bool {
        !self.name.trim().is_empty() && !self.value.is_empty()
    }

    /// The variable from which Ironic reads the option.
    pub fn variable(&self) -> String {
        let group = match self.group.trim() {
            "" => "DEFAULT",
            group => group,
        };
        let variable = format!("OS_{group}__{}", self.name.trim());
        variable.to_uppercase().replace('-', "_")
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Images {
    /// Branch of the ramdisk to download.
    #[schemars(extend("x-kubernetes-validations" = rules::line()))]
    pub deploy_ramdisk_branch: String,
    /// Image that downloads the ramdisk.
    pub deploy_ramdisk_downloader: String,
    /// Image of Ironic itself. It should match `version`.
    pub ironic: String,
    /// Image of keepalived.
    pub keepalived: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Inspection {
    /// Collectors that the agent runs.
    #[schemars(length(max = 256), inner(length(max = 512)), extend("x-kubernetes-validations" = rules::lines()))]
    pub collectors: Vec<String>,
    /// Interfaces on which the agent brings up VLANs.
    #[schemars(length(max = 4096), inner(length(max = 512)), extend("x-kubernetes-validations" = rules::lines()))]
    pub vlan_interfaces: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::exporter()))]
pub struct Exporter {
    /// Address that the exporter listens on.
    #[serde(default = "Exporter::any_address")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = rules::address()))]
    pub bind_address: String,
    /// Create no ServiceMonitor.
    #[serde(default)]
    pub disable_service_monitor: bool,
    /// Run the exporter.
    pub enabled: bool,
    /// Seconds between two readings of the sensors.
    #[serde(default = "Exporter::shortest_interval")]
    #[schemars(range(min = 60))]
    pub sensor_collection_interval: i64,
}

impl Exporter {
    pub fn any_address() -> String {
        "0.0.0.0".to_owned()
    }

    pub fn shortest_interval() -> i64 {
        60
    }

    pub fn address(&self) -> &str {
        match self.bind_address.as_str() {
            "" => "0.0.0.0",
            address => address,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::tls()))]
pub struct Tls {
    /// Certificates that verify BMCs.
    #[serde(rename = "bmcCA")]
    pub bmc_ca: Option<CaReference>,
    /// Deprecated: use `bmcCA` with kind Secret.
    #[serde(rename = "bmcCAName")]
    pub bmc_ca_name: String,
    /// TLS Secret for the API and the image server. Setting it turns TLS on.
    pub certificate_name: String,
    /// Serve virtual media over plain HTTP, for BMCs that need it.
    #[serde(rename = "disableVirtualMediaTLS")]
    pub plain_virtual_media: bool,
    /// Do not verify certificates between Ironic's replicas. Needs `highAvailability`.
    #[serde(rename = "insecureRPC")]
    pub insecure_rpc: Option<bool>,
    /// Certificates that verify image servers and other services.
    #[serde(rename = "trustedCA")]
    pub trusted_ca: Option<TrustedCa>,
    /// Deprecated: use `trustedCA` with kind ConfigMap.
    #[serde(rename = "trustedCAName")]
    pub trusted_ca_name: String,
}

impl Tls {
    pub fn enabled(&self) -> bool {
        !self.certificate_name.is_empty()
    }

    pub fn covers_virtual_media(&self) -> bool {
        self.enabled() && !self.plain_virtual_media
    }

    /// The key that `trustedCA` names, if any.
    pub fn trusted_key(&self) -> Option<&str> {
        let key = self.trusted_ca.as_ref().map(|ca| ca.key.as_str());
        key.filter(|key| !key.is_empty())
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct CaReference {
    /// Kind of the object.
    pub kind: SourceKind,
    /// Name of the object, in the Ironic's namespace.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct TrustedCa {
    /// Key that holds the bundle. When empty, the first key in byte order.
    #[serde(default)]
    pub key: String,
    /// Kind of the object.
    pub kind: SourceKind,
    /// Name of the object, in the Ironic's namespace.
    #[schemars(length(min = 1))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum SourceKind {
    ConfigMap,
    Secret,
}

impl SourceKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
        }
    }
}

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IronicStatus {
    /// The `Ready` condition.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The version that last became ready.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub installed_version: String,
    /// The version being installed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub requested_version: String,
}

impl Ironic {
    pub fn installed_version(&self) -> Option<&str> {
        let version = self.status.as_ref().map(|s| s.installed_version.as_str());
        version.filter(|version| !version.is_empty())
    }

    pub fn ready_condition(&self) -> Option<&Condition> {
        conditions::find(&self.status.as_ref()?.conditions, READY)
    }
}
