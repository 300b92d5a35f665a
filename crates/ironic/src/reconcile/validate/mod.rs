//! Checks a spec against every rule, and reports every violation with the path of its field.

mod database;
mod dhcp;
mod ignored;
mod networking;
mod overrides;
mod placement;
mod provider_networks;
mod text;

use kube::ResourceExt;
use operator_core::flags::dns_subdomain;

pub use self::database::Running;
pub use self::dhcp::{Pool, Pools};
pub use self::ignored::ignored_fields;
pub use self::placement::Placement;
use crate::api::{Exporter, Ironic, IronicSpec, SourceKind};
use crate::linked::{self, Contents, Role};
use crate::names::{Names, Phase};
use crate::settings::{Gate, Settings};
use crate::version::{self, Version};
use crate::violations::{Violation, Violations};

const LONGEST_LABEL: usize = 63;

/// An Ironic that breaks no rule. Only [`validate`] makes one.
#[derive(Debug)]
pub struct Valid<'a> {
    ironic: &'a Ironic,
    version: Version,
    pools: Pools,
    placement: Placement,
}

impl<'a> Valid<'a> {
    pub fn ironic(&self) -> &'a Ironic {
        self.ironic
    }

    pub fn version(&self) -> Version {
        self.version
    }

    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    pub fn pools(&self) -> &Pools {
        &self.pools
    }
}

/// `contents` holds those of the linked objects that exist, and `running` is the workload that
/// Ironic runs in now, if any.
#[tracing::instrument(skip_all)]
pub fn validate<'a>(
    ironic: &'a Ironic,
    contents: &Contents,
    running: Option<Running<'_>>,
    settings: &Settings,
) -> Result<Valid<'a>, Violations> {
    let spec = &ironic.spec;
    let mut found = Violations::default();
    let version = version(spec, settings, &mut found);
    names(ironic, version, &mut found);
    database::check(spec, running, &mut found);
    high_availability(spec, settings, &mut found);
    certificates(spec, contents, &mut found);
    exporter(spec, &mut found);
    networking::check(spec, &mut found);
    let pools = dhcp::check(&spec.networking, &mut found);
    provider_networks::check(&spec.networking_service, &mut found);
    overrides::check(&spec.overrides, &mut found);
    if !settings.is_on(Gate::Overrides) {
        overrides::check_unchanged(&spec.overrides, running, &mut found);
    }
    text::check(spec, &mut found);
    let placement = placement::check(ironic, &mut found);
    if !found.0.is_empty() {
        return Err(found);
    }
    Ok(Valid {
        ironic,
        version,
        pools,
        placement,
    })
}

/// The version to run. `latest` stands in for one that cannot be parsed, so that the other rules
/// can still run.
fn version(spec: &IronicSpec, settings: &Settings, found: &mut Violations) -> Version {
    let version = settings.version(spec).unwrap_or_else(|error| {
        found.add("version", error.to_string());
        Version::Latest
    });
    if !spec.version.is_empty() && !version.is_supported() {
        let list = version::supported_list();
        found.add(
            "version",
            format!("{version} is not supported: use one of {list}"),
        );
    }
    let dhcp = spec.networking.dhcp.as_ref();
    let extra_ranges = dhcp.is_some_and(|dhcp| !dhcp.extra_ranges.is_empty());
    let features = [
        (
            "networking.dhcp.extraRanges",
            extra_ranges,
            version::FIRST_WITH_EXTRA_RANGES,
        ),
        (
            "networkingService",
            spec.networking_service.enabled,
            version::FIRST_WITH_NETWORKING_SERVICE,
        ),
    ];
    for (feature, used, major) in features {
        if used && version < Version::release(major) {
            let problem = format!("{feature} needs {major}.0 or newer, not {version}");
            found.add("version", problem);
        }
    }
    version
}

fn names(ironic: &Ironic, version: Version, found: &mut Violations) {
    let (name, spec) = (ironic.name_any(), &ironic.spec);
    let names = Names(&name);
    let mut longest = vec![names.workload()];
    if spec.networking_service.enabled {
        longest.push(names.networking_service());
    }
    if spec.database.is_some() {
        longest.push(names.job(Phase::Post, ironic.installed_version(), version));
        // After the installation, a change of image needs a Job of this name.
        longest.push(names.job(Phase::Post, Some(&version.to_string()), version));
    }
    let mut refuse = |problem| {
        let path = "metadata.name".to_owned();
        found.0.push(Violation { path, problem });
    };
    let starts_with_letter = name.starts_with(|first: char| first.is_ascii_lowercase());
    if !starts_with_letter || name.contains('.') || !is_dns_name(&name) {
        refuse("must suit a Service: a letter, then lower-case letters, digits and '-'".to_owned());
    }
    if let Some(child) = longest.iter().find(|child| child.len() > LONGEST_LABEL) {
        refuse(format!(
            "is too long: {child} would have more than {LONGEST_LABEL} characters"
        ));
    }
    for link in linked::links(names, spec) {
        if let Some(field) = link.field.filter(|_| !is_dns_name(&link.name)) {
            let kind = link.kind.as_str();
            found.add(field, format!("{:?} cannot name a {kind}", link.name));
        }
    }
}

/// Whether `text` can be the name of an object or a host.
fn is_dns_name(text: &str) -> bool {
    dns_subdomain(text).is_ok()
}

fn high_availability(spec: &IronicSpec, settings: &Settings, found: &mut Violations) {
    if !spec.high_availability {
        let set = spec.tls.insecure_rpc.is_some();
        found.add_if(set, "tls.insecureRPC", "needs highAvailability");
        return;
    }
    found.add_if(
        !settings.is_on(Gate::HighAvailability),
        "highAvailability",
        "needs the operator's --feature-gates=HighAvailability=true",
    );
    found.add_if(
        spec.database.is_none(),
        "database",
        "is required with highAvailability",
    );
    found.add_if(
        spec.wants_service_monitor(),
        "prometheusExporter.disableServiceMonitor",
        "must be true with highAvailability",
    );
    let network = &spec.networking;
    for (field, used) in [
        ("ipAddress", !network.ip_address.is_empty()),
        ("dhcp", network.dhcp.is_some()),
        ("keepalived", network.enabled_keepalived().is_some()),
        ("ipAddressManager", network.uses_deprecated_keepalived()),
    ] {
        let field = format!("networking.{field}");
        found.add_if(used, &field, "cannot be used with highAvailability");
    }
}

fn certificates(spec: &IronicSpec, contents: &Contents, found: &mut Violations) {
    let tls = &spec.tls;
    let bmc = tls.bmc_ca.as_ref().map(|ca| (ca.kind, &ca.name));
    let trusted = tls.trusted_ca.as_ref().map(|ca| (ca.kind, &ca.name));
    for (field, reference, deprecated) in [
        ("bmcCA", bmc, (SourceKind::Secret, &tls.bmc_ca_name)),
        (
            "trustedCA",
            trusted,
            (SourceKind::ConfigMap, &tls.trusted_ca_name),
        ),
    ] {
        let Some(reference) = reference else { continue };
        if reference.1.is_empty() {
            found.add(&format!("tls.{field}.name"), "is required");
        } else if !deprecated.1.is_empty() && deprecated != reference {
            let problem = format!("disagrees with {field}: remove it");
            found.add(&format!("tls.{field}Name"), problem);
        }
    }
    if let (Some(key), Some(ca)) = (tls.trusted_key(), contents.get(&Role::TrustedCa))
        && !ca.keys.contains(key)
    {
        let problem = format!("{} {} has no key {key:?}", ca.kind.as_str(), ca.name);
        found.add("tls.trustedCA.key", problem);
    }
}

fn exporter(spec: &IronicSpec, found: &mut Violations) {
    let Some(exporter) = &spec.prometheus_exporter else {
        return;
    };
    let field = "prometheusExporter.bindAddress";
    let address = found.address(field, exporter.address());
    found.add_if(
        spec.wants_service_monitor() && address.is_some_and(|ip| ip.to_canonical().is_loopback()),
        field,
        "cannot be a loopback address unless disableServiceMonitor is true",
    );
    found.add_if(
        exporter.sensor_collection_interval < Exporter::shortest_interval(),
        "prometheusExporter.sensorCollectionInterval",
        "must be at least 60",
    );
}

#[cfg(test)]
mod tests;
