//! The CRD's CEL rules, which let `kubectl apply` refuse a bad spec at once.
//!
//! `reconcile::validate` checks all of them again, since upstream's CRD has none. The API server
//! skips a rule whose value an update leaves alone, so a stored object that breaks one can still be
//! deleted.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::ValidationRule;

use crate::version;

type Rules = Vec<ValidationRule>;

fn rule(expression: impl Into<String>, message: &str) -> ValidationRule {
    ValidationRule {
        rule: expression.into(),
        message: Some(message.to_owned()),
        ..Default::default()
    }
}

fn rule_at(field: &str, expression: impl Into<String>, message: &str) -> ValidationRule {
    ValidationRule {
        field_path: Some(format!(".{field}")),
        ..rule(expression, message)
    }
}

/// The value at a dotted path below `self`, or `fallback` if any part of the path is absent.
fn value(path: &str, fallback: &str) -> String {
    format!("self.?{}.orValue({fallback})", path.replace('.', ".?"))
}

fn set(path: &str) -> String {
    format!("(size({}) > 0)", value(path, "''"))
}

fn on(path: &str) -> String {
    value(path, "false")
}

fn present(path: &str) -> String {
    format!("self.?{}.hasValue()", path.replace('.', ".?"))
}

fn listed(path: &str) -> String {
    format!("(size({}) > 0)", value(path, "[]"))
}

fn inside(network: &str, address: &str) -> String {
    format!("(isCIDR({network}) && isIP({address}) && cidr({network}).containsIP({address}))")
}

/// A name cannot be edited, so it is checked at creation only: an old object must stay deletable.
pub fn object() -> Rules {
    let name = "self.metadata.name";
    let longest = format!(
        "({} ? 44 : {} ? 45 : 55)",
        on("spec.networkingService.enabled"),
        present("spec.database")
    );
    vec![ValidationRule {
        optional_old_self: Some(true),
        ..rule(
            format!(
                "oldSelf.hasValue() || ({name}.matches('^[a-z][-a-z0-9]*$') && size({name}) <= {longest})"
            ),
            "metadata.name must start with a letter, have no dots, and have at most 55 characters \
             (45 with a database, 44 with the networking service)",
        )
    }]
}

pub fn spec() -> Rules {
    let ha = on("highAvailability");
    let exporter = on("prometheusExporter.enabled");
    let excluded = [
        ("networking.ipAddress", set("networking.ipAddress")),
        ("networking.dhcp", present("networking.dhcp")),
        ("networking.keepalived", on("networking.keepalived.enabled")),
        (
            "networking.ipAddressManager",
            set("networking.ipAddressManager"),
        ),
    ];
    let mut rules = Vec::from(excluded.map(|(field, used)| {
        let expression = format!("!({ha} && {used})");
        rule_at(field, expression, "cannot be used with highAvailability")
    }));
    rules.extend([
        rule_at(
            "database",
            format!("!{ha} || has(self.database)"),
            "is required with highAvailability",
        ),
        rule_at(
            "prometheusExporter.disableServiceMonitor",
            format!(
                "!({ha} && {exporter}) || {}",
                on("prometheusExporter.disableServiceMonitor")
            ),
            "must be true with highAvailability",
        ),
        rule_at(
            "tls.insecureRPC",
            format!("{ha} || !{}", present("tls.insecureRPC")),
            "needs highAvailability",
        ),
    ]);
    // Without a version in the spec, only the operator knows its default.
    for (feature, used, major) in [
        (
            "networking.dhcp.extraRanges",
            listed("networking.dhcp.extraRanges"),
            version::FIRST_WITH_EXTRA_RANGES,
        ),
        (
            "networkingService",
            on("networkingService.enabled"),
            version::FIRST_WITH_NETWORKING_SERVICE,
        ),
    ] {
        let older = version::SUPPORTED
            .into_iter()
            .filter(|&other| other < major);
        let expression = format!(
            "!({used} && has(self.version) && self.version.matches('^{}$'))",
            releases(older)
        );
        rules.push(rule_at(
            "version",
            expression,
            &format!("{feature} needs {major}.0 or newer"),
        ));
    }
    let virtual_media_tls = format!(
        "{} && !{}",
        set("tls.certificateName"),
        on("tls.disableVirtualMediaTLS")
    );
    rules.extend(distinct_ports(&virtual_media_tls, &exporter));
    let field = "networking.prometheusExporterPort";
    rules.push(rule_at(
        field,
        format!(
            "!({exporter} && {} in [{} ? 443 : 80, {ha} ? -1 : {virtual_media_tls} ? 8443 : 8080])",
            value(field, "0"),
            set("tls.certificateName")
        ),
        "is the same as another port of the Service",
    ));
    rules
}

/// Each port that is in use differs from those before it.
fn distinct_ports(virtual_media_tls: &str, exporter: &str) -> Rules {
    let defaults = super::Networking::default();
    let ports = [
        ("apiPort", defaults.api_port, "true"),
        ("imageServerPort", defaults.image_server_port, "true"),
        ("rpcPort", defaults.rpc_port, "true"),
        (
            "imageServerTLSPort",
            defaults.image_server_tls_port,
            virtual_media_tls,
        ),
        (
            "prometheusExporterPort",
            defaults.prometheus_exporter_port,
            exporter,
        ),
    ];
    let mut earlier = Vec::new();
    let mut rules = Vec::new();
    for (field, default, used) in ports {
        let field = format!("networking.{field}");
        let port = value(&field, &default.to_string());
        if !earlier.is_empty() {
            let expression = format!("!({used} && {port} in [{}])", earlier.join(", "));
            rules.push(rule_at(&field, expression, "is the same as another port"));
        }
        earlier.push(format!("{used} ? {port} : 0"));
    }
    rules
}

/// A pattern for every spelling of these releases.
fn releases(majors: impl IntoIterator<Item = u32>) -> String {
    let majors: Vec<_> = majors.into_iter().map(|major| major.to_string()).collect();
    format!("[+]?0*({})[.][+]?0+", majors.join("|"))
}

pub fn version() -> Rules {
    vec![rule(
        format!(
            "self.matches('^(latest|{})?$')",
            releases(version::SUPPORTED)
        ),
        &format!("must be one of {}", version::supported_list()),
    )]
}

pub fn address() -> Rules {
    vec![rule("self == '' || isIP(self)", "must be an IP address")]
}

/// Space around the text, such as the final newline of a YAML block, is trimmed.
fn breaks_a_line(text: &str) -> String {
    format!(r"{text}.trim().matches('[\\r\\n]')")
}

pub fn line() -> Rules {
    let expression = format!("!{}", breaks_a_line("self"));
    vec![rule(expression, "must have no line break")]
}

pub fn lines() -> Rules {
    let expression = format!("!self.exists(item, {})", breaks_a_line("item"));
    vec![rule(expression, "no item may have a line break")]
}

/// The database is immutable, except that one stored with a line break in its host or name may be
/// corrected.
pub fn database() -> Rules {
    let [host, name] = ["oldSelf.host", "oldSelf.name"].map(breaks_a_line);
    let expression = format!("self == oldSelf || {host} || {name}");
    vec![rule(expression, "cannot be changed once set")]
}

pub fn exporter() -> Rules {
    vec![rule_at(
        "bindAddress",
        format!(
            "!self.enabled || {} || !isIP(self.bindAddress) || !ip(self.bindAddress).isLoopback()",
            on("disableServiceMonitor")
        ),
        "cannot be a loopback address unless disableServiceMonitor is true",
    )]
}

pub fn tls() -> Rules {
    let twins = [("bmcCA", "Secret"), ("trustedCA", "ConfigMap")];
    Vec::from(twins.map(|(field, kind)| {
        let old = format!("{field}Name");
        rule_at(
            &old,
            format!(
                "!has(self.{field}) || !{} || (self.{field}.kind == '{kind}' && self.{field}.name == self.{old})",
                set(&old)
            ),
            &format!("disagrees with {field}"),
        )
    }))
}

pub fn networking() -> Rules {
    let (address, interface) = (set("ipAddress"), set("interface"));
    let (callback, images) = (set("externalCallbackURL"), set("imageServerExternalURL"));
    let (keepalived, manager) = (on("keepalived.enabled"), set("ipAddressManager"));
    let macs = listed("macAddresses");
    vec![
        rule_at(
            "disableHostNetwork",
            format!(
                "!{} || !({} || has(self.dhcp) || {interface} || {address} || {macs} || has(self.keepalived))",
                on("disableHostNetwork"),
                on("bindInterface")
            ),
            "excludes bindInterface, dhcp, interface, ipAddress, macAddresses and keepalived",
        ),
        rule_at(
            "externalIP",
            format!(
                "!{} || !(has(self.ingress) || {callback} || {images})",
                set("externalIP")
            ),
            "excludes ingress, externalCallbackURL and imageServerExternalURL",
        ),
        rule(
            format!("has(self.ingress) || {callback} == {images}"),
            "without ingress, externalCallbackURL and imageServerExternalURL go together",
        ),
        rule_at(
            "dhcp",
            format!("!has(self.dhcp) || {address} || {interface} || {macs}"),
            "needs ipAddress, interface or macAddresses",
        ),
        rule_at(
            "ipAddress",
            format!(
                "!{address} || !{} || {}",
                set("dhcp.networkCIDR"),
                inside("self.dhcp.networkCIDR", "self.ipAddress")
            ),
            "must be inside dhcp.networkCIDR",
        ),
        rule(
            format!("!({keepalived} || {manager}) || ({address} && {interface})"),
            "keepalived needs ipAddress and interface",
        ),
        rule_at(
            "ipAddressManager",
            format!("!({keepalived} && {manager})"),
            "cannot be used with keepalived.enabled",
        ),
    ]
}

pub fn dhcp() -> Rules {
    let (network, begin, end) = (set("networkCIDR"), set("rangeBegin"), set("rangeEnd"));
    let mut rules = vec![
        rule_at(
            "dnsAddress",
            format!("!({} && {})", on("serveDNS"), set("dnsAddress")),
            "cannot be used with serveDNS",
        ),
        rule(
            format!(
                "{network} == {begin} && {network} == {end} && ({network} || {})",
                listed("extraRanges")
            ),
            "networkCIDR, rangeBegin and rangeEnd go together, and are required without extraRanges",
        ),
    ];
    rules.extend(["rangeBegin", "rangeEnd"].map(|field| {
        let within = inside("self.networkCIDR", &format!("self.{field}"));
        let expression = format!("!{network} || !{} || {within}", set(field));
        rule_at(field, expression, "must be an address inside networkCIDR")
    }));
    rules
}

pub fn extra_range() -> Rules {
    let within = |field: &str| inside("self.networkCIDR", &format!("self.{field}"));
    let mut rules = vec![
        rule_at(
            "networkCIDR",
            "isCIDR(self.networkCIDR) && cidr(self.networkCIDR).prefixLength() > 0",
            "must be a network with a prefix length above 0",
        ),
        rule_at(
            "gatewayAddress",
            format!(
                "!{} || ({} && ip(self.gatewayAddress).family() == 4)",
                set("gatewayAddress"),
                within("gatewayAddress")
            ),
            "must be an IPv4 address inside networkCIDR",
        ),
    ];
    let message = "must be an address inside networkCIDR";
    rules.extend(["rangeBegin", "rangeEnd"].map(|field| rule_at(field, within(field), message)));
    rules
}

pub fn ingress() -> Rules {
    let label = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    vec![rule_at(
        "host",
        format!(
            "has(self.host) && !isIP(self.host) && self.host.matches('^([*][.])?{label}([.]{label})*$')"
        ),
        "must be a host name in lower case",
    )]
}

pub fn keepalived() -> Rules {
    vec![rule_at(
        "additionalVIPs",
        "!self.enabled || !has(self.additionalVIPs) || self.additionalVIPs.all(v, isIP(v.ipAddress))",
        "every ipAddress must be an IP address",
    )]
}

pub fn networking_service() -> Rules {
    let each = |test: &str, message| {
        let expression = format!(
            "!{} || !has(self.providerNetworks) || self.providerNetworks.all(n, {test})",
            on("enabled")
        );
        rule_at("providerNetworks", expression, message)
    };
    let number = |index: u8| format!("int(v.split('-')[{index}].trim())");
    let (first, last) = (number(0), number(1));
    vec![
        each(
            "self.providerNetworks.exists_one(other, other.type == n.type)",
            "each type may appear once",
        ),
        each(
            "(n.mode == 'access') != (has(n.allowedVLANs) && size(n.allowedVLANs) > 0)",
            "allowedVLANs is required for trunk and hybrid, and forbidden for access",
        ),
        each(
            &format!(
                "!has(n.allowedVLANs) || n.allowedVLANs.all(v, v.matches('^ *[+]?[0-9]+ *(- *[+]?[0-9]+ *)?$') && {first} >= 1 \
                 && (v.contains('-') ? {first} < {last} && {last} <= 4094 : {first} <= 4094))"
            ),
            "each of allowedVLANs must be an ID from 1 to 4094, or a rising range of them",
        ),
    ]
}

pub fn agent_images() -> Rules {
    vec![rule(
        "['', 'x86_64', 'aarch64'].all(name, \
         size(self.filter(image, has(image.architecture) ? image.architecture == name : name == '')) <= 1)",
        "each architecture may appear once",
    )]
}

pub fn agent_url() -> Rules {
    vec![rule(
        "self.trim().matches('^(?i)((https?|oci)://[^/?#]|file:(///|/[^/]))')",
        "must be an http, https or oci URL with a host, or a file URL with an absolute path",
    )]
}
