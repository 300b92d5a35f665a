# Valid specs, each with the fields that have no effect and that the operator must name.
no-downloader:
  spec:
    deployRamdisk: {disableDownloader: true}
    images: {deployRamdiskBranch: stable, deployRamdiskDownloader: own}
  fields: [images.deployRamdiskBranch, images.deployRamdiskDownloader]
no-networking-service:
  spec:
    networkingService:
      providerNetworks: [{type: idle, nativeVLAN: 10}]
      switchConfigSecretName: switches
      switchCredentialsSecretName: switch-keys
  fields:
    - networkingService.providerNetworks
    - networkingService.switchConfigSecretName
    - networkingService.switchCredentialsSecretName
no-tls:
  spec:
    highAvailability: true
    database: {credentialsName: database, host: db, name: ironic}
    networking: {imageServerTLSPort: 7183}
    tls: {disableVirtualMediaTLS: true, insecureRPC: true}
  fields: [tls.disableVirtualMediaTLS, tls.insecureRPC, networking.imageServerTLSPort]
no-exporter:
  spec:
    networking: {prometheusExporterPort: 7608}
    prometheusExporter: {enabled: false, bindAddress: 192.0.2.2, sensorCollectionInterval: 120}
  fields: [networking.prometheusExporterPort, prometheusExporter.bindAddress, prometheusExporter.sensorCollectionInterval]
no-keepalived:
  spec:
    images: {keepalived: own}
    networking: {keepalived: {enabled: false, additionalVIPs: [{ipAddress: 192.0.2.3, interface: eth1}]}}
  fields: [networking.keepalived.additionalVIPs, images.keepalived]
interface-named-twice:
  spec: {networking: {interface: eth0, macAddresses: ["02:00:00:00:00:01"]}}
  fields: [networking.macAddresses]
ipv6-gateway:
  spec:
    networking:
      interface: eth0
      dhcp: {networkCIDR: "2001:db8::/64", rangeBegin: "2001:db8::10", rangeEnd: "2001:db8::ff", gatewayAddress: "2001:db8::1"}
  fields: [networking.dhcp.gatewayAddress]
options:
  spec:
    prometheusExporter: {enabled: true}
    extraConfig:
      - {name: without_value}
      - {value: without a name}
      - {group: sensor_data, name: interval, value: "90"}
      - {group: pxe, name: boot-retry-timeout, value: "60"}
      - {group: PXE, name: boot_retry_timeout, value: "90"}
  fields: ["extraConfig[0]", "extraConfig[1]", "extraConfig[2]", "extraConfig[3]"]
own-keys:
  spec:
    overrides:
      labels: {team: metal, ironic.metal3.io/app: other}
      annotations: {team: metal, ironic.metal3.io/api-secret-version: other}
  fields: ["overrides.labels[ironic.metal3.io/app]", "overrides.annotations[ironic.metal3.io/api-secret-version]"]
repeated-overrides:
  spec:
    extraConfig: [{name: debug, value: "true"}]
    overrides:
      volumes: [&volume {name: extra, emptyDir: {}}, *volume]
      containers: [&container {name: ironic, image: own}, *container]
  fields: ["overrides.volumes[0]", "overrides.containers[0]", extraConfig]
nothing-to-merge-into:
  spec:
    deployRamdisk: {disableDownloader: true}
    overrides:
      containerOverrideMode: merge
      containers: [{name: httpd}, {name: dnsmasq}, {name: database-upgrade}]
      initContainers: [{name: ramdisk-downloader}]
  fields: ["overrides.containers[1]", "overrides.containers[2]", "overrides.initContainers[0]"]
ca-without-data:
  spec: {tls: {trustedCAName: empty}}
  fields: [tls.trustedCAName]
ca-with-two-bundles:
  spec: {tls: {trustedCA: {kind: ConfigMap, name: ca}}}
  fields: [tls.trustedCA]
