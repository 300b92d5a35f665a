# Specs that both this operator and upstream accept. Between them they set every field of upstream's
# API. The unit tests, the convergence tests and `cargo xtask compare ironic` all use them.
empty: {}
own-credentials: {apiCredentialsName: credentials}
version-35: {version: "35.0"}
version-37: {version: "37.00"}
version-38: {version: "38.0"}
version-latest: {version: latest}
images:
  version: "38.0"
  images: &images
    ironic: registry.example.com/ironic:38
    keepalived: registry.example.com/keepalived:2
    deployRamdiskDownloader: registry.example.com/downloader:1
    deployRamdiskBranch: stable/2026.1
node-selector:
  nodeSelector: &nodes {node-role.kubernetes.io/control-plane: ""}
ramdisk:
  deployRamdisk: &ramdisk {extraKernelParams: " console=ttyS0 ", sshKey: "ssh-ed25519 AAAA\n"}
no-downloader:
  deployRamdisk: {disableDownloader: true}
inspection:
  inspection: &inspection {collectors: [default, logs], vlanInterfaces: [eth1, eth2.100]}
extra-config:
  extraConfig: &config
    - {name: debug, value: "true"}
    - {group: conductor, name: workers_pool_size, value: "50"}
    - {name: without_value}
    - {value: without a name}
extra-config-repeated:
  extraConfig:
    - {name: debug, value: "true"}
    - {name: debug, value: "false"}

ports:
  networking: {apiPort: 7385, imageServerPort: 7180, imageServerTLSPort: 7183, rpcPort: 7189, prometheusExporterPort: 7608}
  tls: {certificateName: tls}
  prometheusExporter: {enabled: true}
interface:
  networking: {interface: eth0, bindInterface: true}
address:
  networking: {ipAddress: 192.0.2.2, ipAddressManager: ""}
mac-addresses:
  networking: {macAddresses: ["02:00:00:00:00:01", "02:00:00:00:00:02"]}
external-ip:
  networking: {externalIP: 198.51.100.7}
external-urls:
  networking: {externalCallbackURL: "https://api.example.com", imageServerExternalURL: "https://images.example.com"}
ingress:
  networking:
    ingress: &ingress {host: ironic.example.com, ingressClassName: nginx, annotations: {example.com/timeout: "60"}}
ingress-own-image-url:
  networking: {ingress: {host: ironic.example.com}, imageServerExternalURL: "https://images.example.com"}
  tls: {certificateName: tls}
pod-network:
  networking: {disableHostNetwork: true, ingress: {host: ironic.example.com}}
pod-network-exporter:
  networking: {disableHostNetwork: true}
  prometheusExporter: {enabled: true}

dhcp:
  networking:
    interface: eth0
    dhcp: &dhcp {networkCIDR: 192.0.2.0/24, rangeBegin: 192.0.2.10, rangeEnd: 192.0.2.99}
dhcp-options:
  networking:
    ipAddress: 192.0.2.2
    dhcp:
      <<: *dhcp
      dnsAddress: 198.51.100.53
      gatewayAddress: 192.0.2.1
      hosts: ["02:00:00:00:00:01,192.0.2.11", "02:00:00:00:00:02,192.0.2.12"]
      ignore: ["tag:!known", "tag:other"]
dhcp-host-bits:
  networking:
    macAddresses: ["02:00:00:00:00:01"]
    dhcp: {networkCIDR: 192.0.2.1/25, rangeBegin: 192.0.2.10, rangeEnd: 192.0.2.10, serveDNS: true}
dhcp-ipv6:
  networking:
    ipAddress: "2001:db8::2"
    dhcp: {networkCIDR: "2001:db8::/64", rangeBegin: "2001:DB8:0::10", rangeEnd: "2001:db8::ff"}
dhcp-extra-ranges:
  networking:
    interface: eth0
    dhcp: &ranges
      <<: *dhcp
      gatewayAddress: 192.0.2.1
      extraRanges:
        - {networkCIDR: 198.51.100.0/24, rangeBegin: 198.51.100.10, rangeEnd: 198.51.100.99, gatewayAddress: 198.51.100.1}
        - {networkCIDR: 203.0.113.0/26, rangeBegin: 203.0.113.10, rangeEnd: 203.0.113.20}
        - {networkCIDR: "2001:db8::/64", rangeBegin: "2001:db8::10", rangeEnd: "2001:db8::ff"}
dhcp-relayed-only:
  version: "37.0"
  networking:
    interface: eth0
    dhcp:
      extraRanges: [{networkCIDR: 198.51.100.0/24, rangeBegin: 198.51.100.10, rangeEnd: 198.51.100.99}]

keepalived-dhcp:
  networking: {interface: eth0, ipAddress: 192.0.2.2, keepalived: {enabled: true}, dhcp: *dhcp}
keepalived-more-addresses:
  networking:
    interface: eth0
    ipAddress: 192.0.2.2
    keepalived: &keepalived
      enabled: true
      additionalVIPs:
        - {ipAddress: 198.51.100.2, interface: eth1, prefix: 24}
        - {ipAddress: "2001:db8::2", interface: eth2}
        - {ipAddress: 203.0.113.2, interface: eth3, prefix: 0}
keepalived-deprecated:
  networking: {interface: eth0, ipAddress: 192.0.2.2, ipAddressManager: keepalived}
keepalived-disabled:
  networking: {keepalived: {enabled: false}}

tls:
  tls: {certificateName: tls-with-ca}
tls-plain-media:
  tls: {certificateName: tls, disableVirtualMediaTLS: true}
  networking: {ingress: {host: ironic.example.com}}
ca-config-maps:
  tls: {bmcCA: {kind: ConfigMap, name: ca}, trustedCA: {kind: ConfigMap, name: ca}, trustedCAName: ca}
ca-secrets:
  tls: {certificateName: tls, bmcCA: {kind: Secret, name: ca-secret}, trustedCA: {kind: Secret, name: ca-secret}}
ca-key:
  tls: {trustedCA: {kind: ConfigMap, name: ca, key: other.pem}}
ca-deprecated:
  tls: {bmcCAName: ca-secret, trustedCAName: ca}

exporter:
  prometheusExporter: {enabled: true, sensorCollectionInterval: 120}
exporter-address:
  prometheusExporter: {enabled: true, bindAddress: 192.0.2.2}
exporter-any-ipv6:
  prometheusExporter: {enabled: true, bindAddress: "::"}
exporter-loopback:
  prometheusExporter: {enabled: true, bindAddress: 127.0.0.1, disableServiceMonitor: true}
exporter-disabled:
  prometheusExporter: {enabled: false}

database:
  version: "38.0"
  database: &database {credentialsName: database, host: db.example.com, name: ironic}
database-tls:
  database: &database-tls {<<: *database, tlsCertificateName: database-tls}
database-sidecar:
  database: *database
  nodeSelector: *nodes
  overrides:
    containers: [{name: sidecar, image: registry.example.com/sidecar:1}]
ha:
  highAvailability: true
  database: *database
ha-everything:
  highAvailability: true
  database: *database-tls
  tls: {certificateName: tls, insecureRPC: true}
  networking: {ingress: *ingress}
  networkingService: {enabled: true}
  prometheusExporter: {enabled: true, disableServiceMonitor: true}
ha-verified-rpc:
  highAvailability: true
  database: *database
  tls: {certificateName: tls-with-ca, insecureRPC: false}

networking-service:
  networkingService: {enabled: true}
networking-service-own-secrets:
  nodeSelector: *nodes
  networkingService: &switches
    enabled: true
    switchConfigSecretName: switches
    switchCredentialsSecretName: switch-keys
    providerNetworks:
      - {type: idle, mode: access, nativeVLAN: 10}
      - {type: inspection, mode: trunk, nativeVLAN: 20, allowedVLANs: ["21", "30 - 39"], mtu: 9000}
      - {type: cleaning, mode: hybrid, nativeVLAN: 40, allowedVLANs: ["1-4094"]}
      - {type: rescuing, mode: access, nativeVLAN: 50, mtu: 1280}
      - {type: servicing, mode: access, nativeVLAN: 60}
      - {type: provisioning, mode: access, nativeVLAN: 4094}

override-metadata:
  overrides:
    labels: {team: metal, ironic.metal3.io/version: loses}
    annotations: {example.com/owner: metal, ironic.metal3.io/api-secret-version: loses}
override-agent-images:
  overrides:
    agentImages:
      - {kernel: "https://images.example.com/kernel", initramfs: "file:///images/initramfs"}
      - {architecture: x86_64, kernel: "oci://registry.example.com/kernel", initramfs: "http://images.example.com/x86"}
      - {architecture: aarch64, kernel: "file:/arm/kernel", initramfs: "file:///arm/initramfs"}
override-containers:
  overrides:
    containers:
      - {name: ramdisk-logs, image: registry.example.com/logs:1, command: [/bin/follow]}
      - name: sidecar
        image: registry.example.com/sidecar:1
        args: [--verbose]
        resources: {limits: {cpu: "0.5", memory: 1024Mi}}
        env: [{name: MODE, value: quiet}]
        volumeMounts: [{name: extra, mountPath: /extra}]
    initContainers:
      - {name: prepare, image: registry.example.com/prepare:1, command: [/bin/prepare]}
    volumes:
      - {name: extra, configMap: {name: ca}}
      - {name: ironic-shared, emptyDir: {medium: Memory}}
override-probes:
  overrides:
    httpdLivenessProbe: {httpGet: {path: /, port: 6180}, periodSeconds: 30}
    httpdReadinessProbe: {exec: {command: ["true"]}}

everything:
  apiCredentialsName: credentials
  version: "38.0"
  database: *database-tls
  deployRamdisk: *ramdisk
  extraConfig: *config
  images: *images
  inspection: *inspection
  networking: {interface: eth0, ipAddress: 192.0.2.2, dhcp: *ranges, keepalived: *keepalived, ingress: *ingress}
  networkingService: *switches
  nodeSelector: *nodes
  overrides:
    labels: {team: metal}
    annotations: {example.com/owner: metal}
    volumes: [{name: extra, emptyDir: {}}]
    initContainers: [{name: prepare, image: registry.example.com/prepare:1}]
  prometheusExporter: {enabled: true}
  tls: {certificateName: tls-with-ca, bmcCA: {kind: Secret, name: ca-secret}, trustedCA: {kind: ConfigMap, name: ca}}
