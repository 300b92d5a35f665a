//! `spec.networking` and `spec.networkingService`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::networking()))]
pub struct Networking {
    /// Port of the API.
    #[schemars(range(min = 1, max = 65535))]
    pub api_port: i32,
    /// Listen on the provisioning interface only.
    pub bind_interface: bool,
    /// Run a DHCP server.
    pub dhcp: Option<Dhcp>,
    /// Use the pod network. Machines can then boot from virtual media only.
    pub disable_host_network: bool,
    /// URL at which agents reach the API from outside.
    #[serde(rename = "externalCallbackURL")]
    #[schemars(url)]
    pub external_callback_url: String,
    /// Address at which agents and BMCs reach Ironic from outside.
    #[serde(rename = "externalIP")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = rules::address()))]
    pub external_ip: String,
    /// URL at which agents and BMCs reach the image server from outside.
    #[serde(rename = "imageServerExternalURL")]
    #[schemars(url)]
    pub image_server_external_url: String,
    /// Port of the image server.
    #[schemars(range(min = 1, max = 65535))]
    pub image_server_port: i32,
    /// Port of the image server with TLS.
    #[serde(rename = "imageServerTLSPort")]
    #[schemars(range(min = 1, max = 65535))]
    pub image_server_tls_port: i32,
    /// Publish the API and the images through an Ingress.
    pub ingress: Option<Ingress>,
    /// Name of the node's interface on the provisioning network.
    #[schemars(extend("x-kubernetes-validations" = rules::line()))]
    pub interface: String,
    /// Ironic's address on the provisioning network.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = rules::address()))]
    pub ip_address: String,
    /// Deprecated: use `keepalived`.
    pub ip_address_manager: Option<IpAddressManager>,
    /// Keep `ipAddress` on whichever node runs Ironic.
    pub keepalived: Option<Keepalived>,
    /// MAC addresses by which to find the provisioning interface.
    #[schemars(length(max = 4096), inner(length(max = 512)), extend("x-kubernetes-validations" = rules::lines()))]
    pub mac_addresses: Vec<String>,
    /// Port of the exporter.
    #[schemars(range(min = 1, max = 65535))]
    pub prometheus_exporter_port: i32,
    /// Port for calls between Ironic's processes.
    #[schemars(range(min = 1, max = 65535))]
    pub rpc_port: i32,
}

// The API server fills in the ports only when `networking` itself is present.
impl Default for Networking {
    fn default() -> Self {
        Self {
            api_port: 6385,
            bind_interface: false,
            dhcp: None,
            disable_host_network: false,
            external_callback_url: String::new(),
            external_ip: String::new(),
            image_server_external_url: String::new(),
            image_server_port: 6180,
            image_server_tls_port: 6183,
            ingress: None,
            interface: String::new(),
            ip_address: String::new(),
            ip_address_manager: None,
            keepalived: None,
            mac_addresses: Vec::new(),
            prometheus_exporter_port: 9608,
            rpc_port: 6189,
        }
    }
}

impl Networking {
    /// Keepalived's settings, if it is enabled.
    pub fn enabled_keepalived(&self) -> Option<&Keepalived> {
        self.keepalived.as_ref().filter(|block| block.enabled)
    }

    pub fn uses_deprecated_keepalived(&self) -> bool {
        self.ip_address_manager == Some(IpAddressManager::Keepalived)
    }

    pub fn runs_keepalived(&self) -> bool {
        self.enabled_keepalived().is_some() || self.uses_deprecated_keepalived()
    }

    /// Whether anything says which network is the provisioning one.
    pub fn names_a_network(&self) -> bool {
        let names = [&self.ip_address, &self.interface];
        (names.into_iter().chain(&self.mac_addresses)).any(|name| !name.trim().is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum IpAddressManager {
    #[serde(rename = "")]
    Unmanaged,
    #[serde(rename = "keepalived")]
    Keepalived,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::dhcp()))]
pub struct Dhcp {
    /// DNS server to announce.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = rules::address()))]
    pub dns_address: String,
    /// Further ranges, such as those of relayed subnets. Needs Ironic 37.0.
    #[schemars(length(max = 1024))]
    pub extra_ranges: Vec<DhcpRange>,
    /// Gateway to announce on the main range.
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = rules::address()))]
    pub gateway_address: String,
    /// Values for dnsmasq's `dhcp-host`.
    #[schemars(length(max = 8192), inner(length(max = 512)), extend("x-kubernetes-validations" = rules::lines()))]
    pub hosts: Vec<String>,
    /// Values for dnsmasq's `dhcp-ignore`.
    #[schemars(length(max = 4096), inner(length(max = 512)), extend("x-kubernetes-validations" = rules::lines()))]
    pub ignore: Vec<String>,
    /// Network of the main range.
    #[serde(rename = "networkCIDR")]
    #[schemars(length(max = 64))]
    pub network_cidr: String,
    /// First address of the main range.
    #[schemars(length(max = 64))]
    pub range_begin: String,
    /// Last address of the main range.
    #[schemars(length(max = 64))]
    pub range_end: String,
    /// Announce Ironic's own address as the DNS server.
    #[serde(rename = "serveDNS")]
    pub serve_dns: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::extra_range()))]
pub struct DhcpRange {
    /// Gateway to announce on this range. IPv4 only.
    #[serde(default)]
    #[schemars(length(max = 64))]
    pub gateway_address: String,
    /// Network of the range.
    #[serde(rename = "networkCIDR")]
    #[schemars(length(max = 64))]
    pub network_cidr: String,
    /// First address of the range.
    #[schemars(length(max = 64))]
    pub range_begin: String,
    /// Last address of the range.
    #[schemars(length(max = 64))]
    pub range_end: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::ingress()))]
pub struct Ingress {
    /// Annotations of the Ingress.
    pub annotations: BTreeMap<String, String>,
    /// Host name that the Ingress serves. Required.
    #[schemars(length(max = 253))]
    pub host: String,
    /// Class of the Ingress.
    #[serde(rename = "ingressClassName")]
    pub class_name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules::keepalived()))]
pub struct Keepalived {
    /// Addresses to keep besides `ipAddress`.
    #[serde(default, rename = "additionalVIPs")]
    #[schemars(length(max = 1024))]
    pub additional_vips: Vec<VirtualIp>,
    /// Run keepalived.
    pub enabled: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VirtualIp {
    /// Interface that gets the address.
    #[schemars(length(min = 1))]
    pub interface: String,
    /// The address.
    #[schemars(length(min = 1, max = 64))]
    pub ip_address: String,
    /// Prefix length of its network.
    #[schemars(range(min = 0, max = 128))]
    pub prefix: Option<i32>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::networking_service()))]
pub struct NetworkingService {
    /// Run the service. Needs Ironic 35.0.
    pub enabled: bool,
    /// How a machine's switch port is set up in each stage of its life.
    #[schemars(length(max = 8))]
    pub provider_networks: Vec<ProviderNetwork>,
    /// Secret with `switch-configs.conf`. When empty, one is created for Bare Metal Operator to fill.
    pub switch_config_secret_name: String,
    /// Secret with the switches' keys. When empty, one is created for Bare Metal Operator to fill.
    pub switch_credentials_secret_name: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ProviderNetwork {
    /// Tagged VLANs, each an ID or a range such as "100-200". For trunk and hybrid ports.
    #[serde(default, rename = "allowedVLANs")]
    #[schemars(length(max = 1024), inner(length(max = 16)))]
    pub allowed_vlans: Vec<String>,
    /// Mode of the switch port.
    #[serde(default)]
    pub mode: PortMode,
    /// MTU of the switch port.
    #[schemars(range(min = 1280, max = 9216))]
    pub mtu: Option<i32>,
    /// The untagged VLAN.
    #[serde(rename = "nativeVLAN")]
    #[schemars(range(min = 1, max = 4094))]
    pub native_vlan: i32,
    /// Stage in which the network is used.
    #[serde(rename = "type")]
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PortMode {
    #[default]
    Access,
    Trunk,
    Hybrid,
}

impl PortMode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Trunk => "trunk",
            Self::Hybrid => "hybrid",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Idle,
    Inspection,
    Cleaning,
    Rescuing,
    Servicing,
    Provisioning,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Inspection => "inspection",
            Self::Cleaning => "cleaning",
            Self::Rescuing => "rescuing",
            Self::Servicing => "servicing",
            Self::Provisioning => "provisioning",
        }
    }
}
