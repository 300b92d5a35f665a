# Specs that break a rule, each with the fields that the operator must name. Our CRD refuses them too,
# unless they are marked `operatorOnly`.
ha-without-database:
  spec: {highAvailability: true}
  fields: [database]
empty-database:
  spec: {database: {credentialsName: "", host: "", name: ""}}
  fields: [database.credentialsName, database.host, database.name]
ha-with-address:
  spec:
    highAvailability: true
    database: &database {credentialsName: database, host: db, name: ironic}
    networking: {ipAddress: 192.0.2.2}
  fields: [networking.ipAddress]
ha-with-dhcp:
  spec:
    highAvailability: true
    database: *database
    networking:
      interface: eth0
      dhcp: &dhcp {networkCIDR: 192.0.2.0/24, rangeBegin: 192.0.2.10, rangeEnd: 192.0.2.99}
  fields: [networking.dhcp]
ha-with-keepalived:
  spec: {highAvailability: true, database: *database, networking: {interface: eth0, ipAddress: 192.0.2.2, keepalived: {enabled: true}}}
  fields: [networking.ipAddress, networking.keepalived]
ha-with-deprecated-keepalived:
  spec: {highAvailability: true, database: *database, networking: {interface: eth0, ipAddress: 192.0.2.2, ipAddressManager: keepalived}}
  fields: [networking.ipAddress, networking.ipAddressManager]
ha-with-service-monitor:
  spec: {highAvailability: true, database: *database, prometheusExporter: {enabled: true}}
  fields: [prometheusExporter.disableServiceMonitor]
rpc-setting-without-ha:
  spec: {tls: {insecureRPC: false}}
  fields: [tls.insecureRPC]

pod-network-with-interface:
  spec: {networking: {disableHostNetwork: true, interface: eth0}}
  fields: [networking.disableHostNetwork]
pod-network-with-binding:
  spec: {networking: {disableHostNetwork: true, bindInterface: true}}
  fields: [networking.disableHostNetwork]
pod-network-with-address:
  spec: {networking: {disableHostNetwork: true, ipAddress: 192.0.2.2}}
  fields: [networking.disableHostNetwork]
pod-network-with-macs:
  spec: {networking: {disableHostNetwork: true, macAddresses: ["02:00:00:00:00:01"]}}
  fields: [networking.disableHostNetwork]
pod-network-with-keepalived-block:
  spec: {networking: {disableHostNetwork: true, keepalived: {enabled: false}}}
  fields: [networking.disableHostNetwork]
bad-address:
  spec: {networking: {ipAddress: 192.0.2}}
  fields: [networking.ipAddress]
bad-external-address:
  spec: {networking: {externalIP: example.com}}
  fields: [networking.externalIP]
external-address-with-ingress:
  spec: {networking: {externalIP: 192.0.2.2, ingress: {host: example.com}}}
  fields: [networking.externalIP]
external-address-with-urls:
  spec: {networking: {externalIP: 192.0.2.2, externalCallbackURL: "https://a", imageServerExternalURL: "https://b"}}
  fields: [networking.externalIP]
one-external-url:
  spec: {networking: {externalCallbackURL: "https://example.com"}}
  fields: [networking.imageServerExternalURL]
external-url-without-scheme:
  spec: {networking: {externalCallbackURL: example.com, ingress: {host: example.com}}}
  fields: [networking.externalCallbackURL]
ingress-without-host:
  spec: {networking: {ingress: {}}}
  fields: [networking.ingress.host]
ingress-with-url:
  spec: {networking: {ingress: {host: "https://example.com"}}}
  fields: [networking.ingress.host]
port-too-high:
  spec: {networking: {apiPort: 65536}}
  fields: [networking.apiPort]
same-ports:
  spec: {networking: {apiPort: 6180}}
  fields: [networking.imageServerPort]
same-tls-port:
  spec: {networking: {apiPort: 6183}, tls: {certificateName: tls}}
  fields: [networking.imageServerTLSPort]
same-exporter-port:
  spec: {networking: {rpcPort: 9608}, prometheusExporter: {enabled: true}}
  fields: [networking.prometheusExporterPort]
exporter-on-service-api-port:
  spec: {networking: {prometheusExporterPort: 80}, prometheusExporter: {enabled: true}}
  fields: [networking.prometheusExporterPort]
exporter-on-service-image-port:
  spec: {networking: {prometheusExporterPort: 8080}, prometheusExporter: {enabled: true}}
  fields: [networking.prometheusExporterPort]
exporter-on-service-tls-api-port:
  spec: {networking: {prometheusExporterPort: 443}, prometheusExporter: {enabled: true}, tls: {certificateName: tls}}
  fields: [networking.prometheusExporterPort]
exporter-on-service-tls-image-port:
  spec: {networking: {prometheusExporterPort: 8443}, prometheusExporter: {enabled: true}, tls: {certificateName: tls}}
  fields: [networking.prometheusExporterPort]

dhcp-without-network:
  spec: {networking: {dhcp: *dhcp}}
  fields: [networking.dhcp]
dhcp-without-range:
  spec: {networking: {interface: eth0, dhcp: {}}}
  fields: [networking.dhcp.networkCIDR, networking.dhcp.rangeBegin, networking.dhcp.rangeEnd]
dhcp-half-a-range:
  spec:
    networking:
      interface: eth0
      dhcp:
        networkCIDR: 192.0.2.0/24
        rangeBegin: 192.0.2.10
        extraRanges: [&extra {networkCIDR: 198.51.100.0/24, rangeBegin: 198.51.100.10, rangeEnd: 198.51.100.99}]
  fields: [networking.dhcp.rangeEnd]
dhcp-two-dns-servers:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, serveDNS: true, dnsAddress: 192.0.2.53}}}
  fields: [networking.dhcp.dnsAddress]
dhcp-bad-dns:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, dnsAddress: dns}}}
  fields: [networking.dhcp.dnsAddress]
dhcp-bad-gateway:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, gatewayAddress: router}}}
  fields: [networking.dhcp.gatewayAddress]
dhcp-bad-network:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, networkCIDR: 192.0.2.0}}}
  fields: [networking.dhcp.networkCIDR]
dhcp-end-outside:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, rangeEnd: 192.0.3.1}}}
  fields: [networking.dhcp.rangeEnd]
dhcp-begin-of-other-family:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, rangeBegin: "2001:db8::1"}}}
  fields: [networking.dhcp.rangeBegin]
dhcp-own-address-outside:
  spec: {networking: {ipAddress: 198.51.100.2, dhcp: *dhcp}}
  fields: [networking.ipAddress]
dhcp-backwards:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, rangeBegin: 192.0.2.100}}}
  fields: [networking.dhcp.rangeBegin]
  operatorOnly: true
dhcp-shared-address:
  spec: {networking: {interface: eth0, dhcp: {<<: *dhcp, extraRanges: [{<<: *dhcp, rangeBegin: 192.0.2.99, rangeEnd: 192.0.2.120}]}}}
  fields: ["networking.dhcp.extraRanges[0]"]
  operatorOnly: true
extra-range-without-end:
  spec: {networking: {interface: eth0, dhcp: {extraRanges: [{<<: *extra, rangeEnd: ""}]}}}
  fields: ["networking.dhcp.extraRanges[0].rangeEnd"]
extra-range-of-everything:
  spec: {networking: {interface: eth0, dhcp: {extraRanges: [{<<: *extra, networkCIDR: 0.0.0.0/0}]}}}
  fields: ["networking.dhcp.extraRanges[0].networkCIDR"]
extra-range-gateway-outside:
  spec: {networking: {interface: eth0, dhcp: {extraRanges: [{<<: *extra, gatewayAddress: 192.0.2.1}]}}}
  fields: ["networking.dhcp.extraRanges[0].gatewayAddress"]
extra-range-ipv6-gateway:
  spec:
    networking:
      interface: eth0
      dhcp:
        extraRanges: [{networkCIDR: "2001:db8::/64", rangeBegin: "2001:db8::10", rangeEnd: "2001:db8::ff", gatewayAddress: "2001:db8::1"}]
  fields: ["networking.dhcp.extraRanges[0].gatewayAddress"]

keepalived-without-address:
  spec: {networking: {keepalived: {enabled: true}}}
  fields: [networking.ipAddress, networking.interface]
deprecated-keepalived-without-interface:
  spec: {networking: {ipAddress: 192.0.2.2, ipAddressManager: keepalived}}
  fields: [networking.interface]
both-keepalived-modes:
  spec: {networking: {interface: eth0, ipAddress: 192.0.2.2, ipAddressManager: keepalived, keepalived: {enabled: true}}}
  fields: [networking.ipAddressManager]
bad-virtual-address:
  spec: {networking: {interface: eth0, ipAddress: 192.0.2.2, keepalived: {enabled: true, additionalVIPs: [{ipAddress: x, interface: eth1}]}}}
  fields: ["networking.keepalived.additionalVIPs[0].ipAddress"]
virtual-address-without-interface:
  spec: {networking: {interface: eth0, ipAddress: 192.0.2.2, keepalived: {enabled: true, additionalVIPs: [{ipAddress: 192.0.2.3, interface: "", prefix: 129}]}}}
  fields: ["networking.keepalived.additionalVIPs[0].interface", "networking.keepalived.additionalVIPs[0].prefix"]

exporter-bad-address:
  spec: {prometheusExporter: {enabled: true, bindAddress: localhost}}
  fields: [prometheusExporter.bindAddress]
exporter-unreachable:
  spec: {prometheusExporter: {enabled: true, bindAddress: "::1"}}
  fields: [prometheusExporter.bindAddress]
exporter-too-often:
  spec: {prometheusExporter: {enabled: true, sensorCollectionInterval: 59}}
  fields: [prometheusExporter.sensorCollectionInterval]

ca-without-name:
  spec: {tls: {bmcCA: {kind: Secret, name: ""}, trustedCA: {kind: Secret, name: ""}}}
  fields: [tls.bmcCA.name, tls.trustedCA.name]
ca-twin-of-other-name:
  spec: {tls: {bmcCA: {kind: Secret, name: ca-secret}, bmcCAName: other}}
  fields: [tls.bmcCAName]
ca-twin-of-other-kind:
  spec: {tls: {trustedCA: {kind: Secret, name: ca-secret}, trustedCAName: ca-secret}}
  fields: [tls.trustedCAName]
ca-without-that-key:
  spec: {tls: {trustedCA: {kind: ConfigMap, name: ca, key: absent.pem}}}
  fields: [tls.trustedCA.key]
  operatorOnly: true
secret-in-other-namespace:
  spec: {tls: {certificateName: other/tls}}
  fields: [tls.certificateName]
  operatorOnly: true

version-unparsable:
  spec: {version: "38"}
  fields: [version]
version-unsupported:
  spec: {version: "36.0"}
  fields: [version]
version-without-extra-ranges:
  spec: {version: "35.0", networking: {interface: eth0, dhcp: {extraRanges: [*extra]}}}
  fields: [version]
version-without-networking-service:
  spec: {version: "34.0", networkingService: {enabled: true}}
  fields: [version]

agent-images-repeated:
  spec:
    overrides:
      agentImages:
        - &agent {kernel: "https://example.com/kernel", initramfs: "https://example.com/initramfs"}
        - {<<: *agent, architecture: ""}
  fields: ["overrides.agentImages[1].architecture"]
agent-image-other-scheme:
  spec: {overrides: {agentImages: [{<<: *agent, kernel: "ftp://example.com/kernel"}]}}
  fields: ["overrides.agentImages[0].kernel"]
agent-image-without-host:
  spec: {overrides: {agentImages: [{<<: *agent, kernel: "http:///kernel"}]}}
  fields: ["overrides.agentImages[0].kernel"]
agent-file-with-host:
  spec: {overrides: {agentImages: [{<<: *agent, initramfs: "file://host/initramfs"}]}}
  fields: ["overrides.agentImages[0].initramfs"]
agent-file-relative:
  spec: {overrides: {agentImages: [{<<: *agent, initramfs: "file:initramfs"}]}}
  fields: ["overrides.agentImages[0].initramfs"]
replacement-without-image:
  spec: {overrides: {containers: [{name: ironic}]}}
  fields: ["overrides.containers[0].image"]
  operatorOnly: true
merge-into-misspelt-container:
  spec: {overrides: {containerOverrideMode: merge, containers: [{name: irnoic}]}}
  fields: ["overrides.containers[0].image"]
  operatorOnly: true

provider-network-repeated:
  spec: {networkingService: {enabled: true, providerNetworks: [&idle {type: idle, nativeVLAN: 10}, *idle]}}
  fields: ["networkingService.providerNetworks[1].type"]
provider-network-out-of-range:
  spec: {networkingService: {enabled: true, providerNetworks: [{type: idle, nativeVLAN: 4095, mtu: 576}]}}
  fields: ["networkingService.providerNetworks[0].nativeVLAN", "networkingService.providerNetworks[0].mtu"]
access-port-with-tags:
  spec: {networkingService: {enabled: true, providerNetworks: [{<<: *idle, allowedVLANs: ["20"]}]}}
  fields: ["networkingService.providerNetworks[0].allowedVLANs"]
trunk-without-tags:
  spec: {networkingService: {enabled: true, providerNetworks: [{<<: *idle, mode: trunk}]}}
  fields: ["networkingService.providerNetworks[0].allowedVLANs"]
vlan-too-high:
  spec: {networkingService: {enabled: true, providerNetworks: [{<<: *idle, mode: trunk, allowedVLANs: ["20", "4095"]}]}}
  fields: ["networkingService.providerNetworks[0].allowedVLANs[1]"]
vlan-range-of-one:
  spec: {networkingService: {enabled: true, providerNetworks: [{<<: *idle, mode: hybrid, allowedVLANs: ["20-20"]}]}}
  fields: ["networkingService.providerNetworks[0].allowedVLANs[0]"]
vlan-not-a-number:
  spec: {networkingService: {enabled: true, providerNetworks: [{<<: *idle, mode: trunk, allowedVLANs: [all]}]}}
  fields: ["networkingService.providerNetworks[0].allowedVLANs[0]"]

line-break-in-dhcp-hosts:
  spec:
    networking:
      interface: eth0
      dhcp: {<<: &pool {networkCIDR: 192.0.2.0/24, rangeBegin: 192.0.2.10, rangeEnd: 192.0.2.99}, hosts: ["a\n", "b\ndhcp-script=/bin/true"]}
  fields: ["networking.dhcp.hosts[1]"]
line-break-in-dhcp-ignore:
  spec: {networking: {interface: eth0, dhcp: {<<: *pool, ignore: ["tag:a\rdhcp-script=/bin/true"]}}}
  fields: ["networking.dhcp.ignore[0]"]
line-break-in-interface:
  spec: {networking: {interface: "eth0\ndhcp-script=/bin/true"}}
  fields: [networking.interface]
line-break-in-ramdisk:
  spec: {deployRamdisk: {extraKernelParams: "a\n[api]", sshKey: "ssh-ed25519 A\nssh-ed25519 B\n"}}
  fields: [deployRamdisk.extraKernelParams, deployRamdisk.sshKey]
line-break-in-inspection:
  spec: {inspection: {collectors: ["logs\n[api]"], vlanInterfaces: ["eth1\n[api]"]}}
  fields: ["inspection.collectors[0]", "inspection.vlanInterfaces[0]"]
line-break-in-urls:
  spec: {networking: {externalCallbackURL: "https://a.example.com/\n[api]", imageServerExternalURL: "https://b.example.com/\n[api]"}}
  fields: [networking.externalCallbackURL, networking.imageServerExternalURL]
line-break-in-database:
  spec: {database: {credentialsName: database, host: "db\n[api]", name: "ironic\n[api]"}}
  fields: [database.host, database.name]
separator-in-a-value:
  spec:
    deployRamdisk: {sshKey: 'ssh-ed25519 A "quoted"'}
    inspection: {collectors: ["default, logs"]}
    networking:
      interface: eth0 eth1
      ipAddress: 192.0.2.2
      keepalived: {enabled: true, additionalVIPs: [{ipAddress: 192.0.2.3, interface: "eth1,24"}]}
    overrides: {agentImages: [{<<: *agent, architecture: x86_64, kernel: "https://example.com/a,b"}]}
  fields:
    - deployRamdisk.sshKey
    - inspection.collectors[0]
    - networking.interface
    - networking.keepalived.additionalVIPs[0].interface
    - overrides.agentImages[0].kernel
  operatorOnly: true
option-that-is-no-variable:
  spec: {extraConfig: [{group: "[pxe]", name: "a = b", value: c}]}
  fields: ["extraConfig[0].group", "extraConfig[0].name"]
  operatorOnly: true
wildcard-as-callback:
  spec: {networking: {ingress: {host: "*.example.com"}}}
  fields: [networking.ingress.host]
  operatorOnly: true

several-at-once:
  spec: {version: v38, highAvailability: true, networking: {externalIP: x, ingress: {}}}
  fields: [version, database, networking.externalIP, networking.ingress.host]
