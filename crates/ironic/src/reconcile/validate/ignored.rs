//! Finds the fields of a spec that are set but have no effect.

use crate::api::{Exporter, IronicSpec, Networking, OverrideMode};
use crate::linked::{self, Contents, Role};
use crate::names::{
    APP_LABEL, DNSMASQ_CONTAINER, DOWNLOADER_CONTAINER, EXPORTER_CONTAINER, IRONIC_CONTAINER,
    IRONIC_LABEL, KEEPALIVED_CONTAINER, Phase, SENSOR_INTERVAL_VARIABLE, VERSION_LABEL,
};

#[derive(Default)]
struct Ignored(Vec<String>);

impl Ignored {
    fn add_if(&mut self, is_ignored: bool, field: &str, cause: &str) {
        self.0
            .extend(is_ignored.then(|| format!("spec.{field} ({cause})")));
    }

    /// Unless `is_used`, reports each of `fields` whose flag says that it is set.
    fn unless(&mut self, is_used: bool, cause: &str, fields: &[(&str, bool)]) {
        for &(field, is_set) in fields {
            self.add_if(is_set && !is_used, field, cause);
        }
    }

    /// Reports each item that a later one of the same name replaces.
    fn repeated(&mut self, list: &str, names: &[Option<String>]) {
        let winners: std::collections::BTreeMap<_, _> = names.iter().zip(0..).collect();
        for (index, name) in names.iter().enumerate() {
            let is_replaced = name.is_some() && winners.get(name) != Some(&index);
            let cause = "a later entry replaces it";
            self.add_if(is_replaced, &format!("{list}[{index}]"), cause);
        }
    }
}

/// Each field that is set and has no effect, with the cause.
pub fn ignored_fields(spec: &IronicSpec, contents: &Contents) -> Vec<String> {
    let mut found = Ignored::default();
    switched_off(spec, &mut found);
    network(spec, &mut found);
    extra_config(spec, &mut found);
    overrides(spec, &mut found);
    if let Some(ca) = contents.get(&Role::TrustedCa) {
        let field = match spec.tls.trusted_ca {
            Some(_) => "tls.trustedCA",
            None => "tls.trustedCAName",
        };
        found.add_if(
            ca.keys.is_empty(),
            field,
            "the object has no key under data",
        );
        if let Some(first) = ca.keys.first() {
            let is_unclear = ca.keys.len() > 1 && spec.tls.trusted_key().is_none();
            let cause = format!("all its keys but {first}; choose one with tls.trustedCA.key");
            found.add_if(is_unclear, field, &cause);
        }
    }
    found.0
}

fn switched_off(spec: &IronicSpec, found: &mut Ignored) {
    let (images, service, tls) = (&spec.images, &spec.networking_service, &spec.tls);
    let set = |text: &str| !text.is_empty();
    found.unless(
        !spec.deploy_ramdisk.disable_downloader,
        "the downloader is disabled",
        &[
            (
                "images.deployRamdiskBranch",
                set(&images.deploy_ramdisk_branch),
            ),
            (
                "images.deployRamdiskDownloader",
                set(&images.deploy_ramdisk_downloader),
            ),
        ],
    );
    found.unless(
        service.enabled,
        "the networking service is not enabled",
        &[
            (
                "networkingService.providerNetworks",
                !service.provider_networks.is_empty(),
            ),
            (
                "networkingService.switchConfigSecretName",
                set(&service.switch_config_secret_name),
            ),
            (
                "networkingService.switchCredentialsSecretName",
                set(&service.switch_credentials_secret_name),
            ),
        ],
    );
    found.unless(
        tls.enabled(),
        "tls.certificateName is not set",
        &[
            ("tls.disableVirtualMediaTLS", tls.plain_virtual_media),
            ("tls.insecureRPC", tls.insecure_rpc == Some(true)),
        ],
    );
    let exporter = |is_set: fn(&Exporter) -> bool| spec.prometheus_exporter.iter().any(is_set);
    found.unless(
        spec.exporter().is_some(),
        "the exporter is not enabled",
        &[
            (
                "networking.prometheusExporterPort",
                spec.networking.prometheus_exporter_port
                    != Networking::default().prometheus_exporter_port,
            ),
            (
                "prometheusExporter.bindAddress",
                exporter(|e| e.address() != Exporter::any_address()),
            ),
            (
                "prometheusExporter.sensorCollectionInterval",
                exporter(|e| e.sensor_collection_interval != Exporter::shortest_interval()),
            ),
        ],
    );
}

fn network(spec: &IronicSpec, found: &mut Ignored) {
    let network = &spec.networking;
    let mut vips = network.keepalived.iter().flat_map(|k| &k.additional_vips);
    found.add_if(
        vips.next().is_some() && network.enabled_keepalived().is_none(),
        "networking.keepalived.additionalVIPs",
        "keepalived.enabled is false",
    );
    found.add_if(
        !spec.images.keepalived.is_empty() && !network.runs_keepalived(),
        "images.keepalived",
        "keepalived is not enabled",
    );
    found.add_if(
        network.image_server_tls_port != Networking::default().image_server_tls_port
            && !spec.tls.covers_virtual_media(),
        "networking.imageServerTLSPort",
        "images are not served with TLS",
    );
    found.add_if(
        !network.mac_addresses.is_empty() && !network.interface.is_empty(),
        "networking.macAddresses",
        "networking.interface names the interface",
    );
    found.add_if(
        network.dhcp.iter().any(|d| d.gateway_address.contains(':')),
        "networking.dhcp.gatewayAddress",
        "DHCPv6 announces no gateway",
    );
}

fn extra_config(spec: &IronicSpec, found: &mut Ignored) {
    let options = &spec.extra_config;
    for (index, option) in options.iter().enumerate() {
        let field = format!("extraConfig[{index}]");
        found.add_if(!option.is_complete(), &field, "it lacks a name or a value");
        found.add_if(
            spec.exporter().is_some() && option.variable() == SENSOR_INTERVAL_VARIABLE,
            &field,
            "prometheusExporter.sensorCollectionInterval sets this option",
        );
    }
    let variables = options
        .iter()
        .map(|o| o.is_complete().then(|| o.variable()));
    found.repeated("extraConfig", &variables.collect::<Vec<_>>());
}

fn overrides(spec: &IronicSpec, found: &mut Ignored) {
    let (overrides, own) = (&spec.overrides, "the operator sets this key");
    for key in [APP_LABEL, IRONIC_LABEL, VERSION_LABEL] {
        let field = format!("overrides.labels[{key}]");
        found.add_if(overrides.labels.contains_key(key), &field, own);
    }
    for key in linked::restarting_roles(spec)
        .iter()
        .map(|r| r.annotation())
    {
        let field = format!("overrides.annotations[{key}]");
        found.add_if(overrides.annotations.contains_key(key), &field, own);
    }
    let volumes = overrides.volumes.iter().map(|v| Some(v.name.clone()));
    found.repeated("overrides.volumes", &volumes.collect::<Vec<_>>());

    let (network, has_jobs) = (&spec.networking, spec.database.is_some());
    let optional = [
        (
            DOWNLOADER_CONTAINER,
            !spec.deploy_ramdisk.disable_downloader,
        ),
        (DNSMASQ_CONTAINER, network.dhcp.is_some()),
        (KEEPALIVED_CONTAINER, network.runs_keepalived()),
        (EXPORTER_CONTAINER, spec.exporter().is_some()),
        (Phase::Pre.container(), has_jobs),
        (Phase::Post.container(), has_jobs),
    ];
    let is_merging = overrides.mode() == OverrideMode::Merge;
    for (list, containers) in [
        ("overrides.containers", &overrides.containers),
        ("overrides.initContainers", &overrides.init_containers),
    ] {
        for (index, container) in containers.iter().enumerate() {
            found.add_if(
                is_merging && optional.contains(&(container.name.as_str(), false)),
                &format!("{list}[{index}]"),
                "this spec runs no such container to merge into",
            );
        }
        let names = containers
            .iter()
            .map(|c| (!is_merging).then(|| c.name.clone()));
        found.repeated(list, &names.collect::<Vec<_>>());
    }
    let replaces_ironic = overrides
        .containers
        .iter()
        .any(|c| c.name == IRONIC_CONTAINER);
    found.add_if(
        replaces_ironic && !is_merging && !spec.extra_config.is_empty(),
        "extraConfig",
        "an override replaces the ironic container",
    );
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde::Deserialize;
    use serde_json::Value;

    use super::*;
    use crate::fixtures::{contents, ironic, specs};

    fn fields(spec: &Value) -> Vec<String> {
        let ironic = ironic(spec);
        let lines = ignored_fields(&ironic.spec, &contents(&ironic)).into_iter();
        let field = |line: String| line["spec.".len()..line.find(" (").unwrap()].to_owned();
        lines.map(field).collect()
    }

    #[test]
    fn exactly_the_fields_without_effect_are_named() {
        #[derive(Deserialize)]
        struct Case {
            spec: Value,
            fields: Vec<String>,
        }
        let cases: BTreeMap<String, Case> =
            serde_saphyr::from_str(include_str!("../../../testdata/ignored.yaml")).unwrap();
        for (name, case) in cases {
            assert_eq!(fields(&case.spec), case.fields, "{name}");
        }
    }

    #[test]
    fn the_same_fields_are_not_named_where_they_take_effect() {
        let expected = ["extraConfig[2]", "extraConfig[3]", "tls.trustedCA"];
        assert_eq!(fields(&specs()["everything"]), expected);
        for name in [
            "empty",
            "ports",
            "ca-key",
            "ha-everything",
            "override-containers",
        ] {
            assert_eq!(fields(&specs()[name]), [""; 0], "{name}");
        }
    }
}
