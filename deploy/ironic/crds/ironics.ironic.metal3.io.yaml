# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ironics.ironic.metal3.io
spec:
  group: ironic.metal3.io
  names:
    kind: Ironic
    plural: ironics
    singular: ironic
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.requestedVersion
      name: Requested Version
      priority: 1
      type: string
    - jsonPath: .status.installedVersion
      name: Installed Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An installation of Ironic, the bare-metal provisioning service.
        properties:
          spec:
            description: How Ironic is installed.
            properties:
              apiCredentialsName:
                description: >-
                  Secret with the API's `username` and `password`. When empty, one is generated
                  and named here.
                type: string
              database:
                description: External SQL database. Without one, a pod restart erases Ironic's state.
                nullable: true
                properties:
                  credentialsName:
                    description: Secret with the database's `username` and `password`.
                    minLength: 1
                    type: string
                  host:
                    description: Host name or address of the server.
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must have no line break
                      rule: "!self.trim().matches('[\\\\r\\\\n]')"
                  name:
                    description: Name of the database.
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: must have no line break
                      rule: "!self.trim().matches('[\\\\r\\\\n]')"
                  tlsCertificateName:
                    description: Secret with the certificate that verifies the server.
                    type: string
                required:
                - credentialsName
                - host
                - name
                type: object
                x-kubernetes-validations:
                - message: cannot be changed once set
                  rule: >-
                    self == oldSelf || oldSelf.host.trim().matches('[\\r\\n]') ||
                    oldSelf.name.trim().matches('[\\r\\n]')
              deployRamdisk:
                description: The agent ramdisk that machines boot.
                properties:
                  disableDownloader:
                    description: Do not download the ramdisk when the pod starts.
                    type: boolean
                  extraKernelParams:
                    description: Added to the ramdisk's kernel command line.
                    type: string
                    x-kubernetes-validations:
                    - message: must have no line break
                      rule: "!self.trim().matches('[\\\\r\\\\n]')"
                  sshKey:
                    description: Public key that may log in to the ramdisk.
                    type: string
                    x-kubernetes-validations:
                    - message: must have no line break
                      rule: "!self.trim().matches('[\\\\r\\\\n]')"
                type: object
              extraConfig:
                description: Further options for `ironic.conf`.
                items:
                  properties:
                    group:
                      description: Section of `ironic.conf`; `DEFAULT` when empty.
                      type: string
                    name:
                      description: >-
                        Name of the option; `-` counts as `_`. An entry without one is ignored, with a
                        warning.
                      type: string
                    value:
                      description: Value of the option. An entry without one is ignored, with a warning.
                      type: string
                  type: object
                type: array
              highAvailability:
                description: >-
                  Run Ironic on every selected node. Needs a database and the `HighAvailability`
                  feature gate.
                type: boolean
              images:
                description: Images to use in place of the operator's.
                properties:
                  deployRamdiskBranch:
                    description: Branch of the ramdisk to download.
                    type: string
                    x-kubernetes-validations:
                    - message: must have no line break
                      rule: "!self.trim().matches('[\\\\r\\\\n]')"
                  deployRamdiskDownloader:
                    description: Image that downloads the ramdisk.
                    type: string
                  ironic:
                    description: Image of Ironic itself. It should match `version`.
                    type: string
                  keepalived:
                    description: Image of keepalived.
                    type: string
                type: object
              inspection:
                description: What inspection collects.
                properties:
                  collectors:
                    description: Collectors that the agent runs.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-validations:
                    - message: no item may have a line break
                      rule: "!self.exists(item, item.trim().matches('[\\\\r\\\\n]'))"
                  vlanInterfaces:
                    description: Interfaces on which the agent brings up VLANs.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 4096
                    type: array
                    x-kubernetes-validations:
                    - message: no item may have a line break
                      rule: "!self.exists(item, item.trim().matches('[\\\\r\\\\n]'))"
                type: object
              networking:
                description: Addresses, ports and DHCP.
                properties:
                  apiPort:
                    default: 6385
                    description: Port of the API.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  bindInterface:
                    description: Listen on the provisioning interface only.
                    type: boolean
                  dhcp:
                    description: Run a DHCP server.
                    nullable: true
                    properties:
                      dnsAddress:
                        description: DNS server to announce.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be an IP address
                          rule: self == '' || isIP(self)
                      extraRanges:
                        description: Further ranges, such as those of relayed subnets. Needs Ironic 37.0.
                        items:
                          properties:
                            gatewayAddress:
                              description: Gateway to announce on this range. IPv4 only.
                              maxLength: 64
                              type: string
                            networkCIDR:
                              description: Network of the range.
                              maxLength: 64
                              type: string
                            rangeBegin:
                              description: First address of the range.
                              maxLength: 64
                              type: string
                            rangeEnd:
                              description: Last address of the range.
                              maxLength: 64
                              type: string
                          required:
                          - networkCIDR
                          - rangeBegin
                          - rangeEnd
                          type: object
                          x-kubernetes-validations:
                          - fieldPath: .networkCIDR
                            message: must be a network with a prefix length above 0
                            rule: isCIDR(self.networkCIDR) && cidr(self.networkCIDR).prefixLength() > 0
                          - fieldPath: .gatewayAddress
                            message: must be an IPv4 address inside networkCIDR
                            rule: "!(size(self.?gatewayAddress.orValue('')) > 0) || ((isCIDR(self.networkCIDR) && isIP(self.gatewayAddress) && cidr(self.networkCIDR).containsIP(self.gatewayAddress)) && ip(self.gatewayAddress).family() == 4)"
                          - fieldPath: .rangeBegin
                            message: must be an address inside networkCIDR
                            rule: >-
                              (isCIDR(self.networkCIDR) && isIP(self.rangeBegin) &&
                              cidr(self.networkCIDR).containsIP(self.rangeBegin))
                          - fieldPath: .rangeEnd
                            message: must be an address inside networkCIDR
                            rule: >-
                              (isCIDR(self.networkCIDR) && isIP(self.rangeEnd) &&
                              cidr(self.networkCIDR).containsIP(self.rangeEnd))
                        maxItems: 1024
                        type: array
                      gatewayAddress:
                        description: Gateway to announce on the main range.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be an IP address
                          rule: self == '' || isIP(self)
                      hosts:
                        description: Values for dnsmasq's `dhcp-host`.
                        items:
                          maxLength: 512
                          type: string
                        maxItems: 8192
                        type: array
                        x-kubernetes-validations:
                        - message: no item may have a line break
                          rule: "!self.exists(item, item.trim().matches('[\\\\r\\\\n]'))"
                      ignore:
                        description: Values for dnsmasq's `dhcp-ignore`.
                        items:
                          maxLength: 512
                          type: string
                        maxItems: 4096
                        type: array
                        x-kubernetes-validations:
                        - message: no item may have a line break
                          rule: "!self.exists(item, item.trim().matches('[\\\\r\\\\n]'))"
                      networkCIDR:
                        description: Network of the main range.
                        maxLength: 64
                        type: string
                      rangeBegin:
                        description: First address of the main range.
                        maxLength: 64
                        type: string
                      rangeEnd:
                        description: Last address of the main range.
                        maxLength: 64
                        type: string
                      serveDNS:
                        description: Announce Ironic's own address as the DNS server.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .dnsAddress
                      message: cannot be used with serveDNS
                      rule: "!(self.?serveDNS.orValue(false) && (size(self.?dnsAddress.orValue('')) > 0))"
                    - message: >-
                        networkCIDR, rangeBegin and rangeEnd go together, and are required without
                        extraRanges
                      rule: >-
                        (size(self.?networkCIDR.orValue('')) > 0) ==
                        (size(self.?rangeBegin.orValue('')) > 0) && (size(self.?networkCIDR.orValue('')) > 0) ==
                        (size(self.?rangeEnd.orValue('')) > 0) && ((size(self.?networkCIDR.orValue('')) > 0) ||
                        (size(self.?extraRanges.orValue([])) > 0))
                    - fieldPath: .rangeBegin
                      message: must be an address inside networkCIDR
                      rule: "!(size(self.?networkCIDR.orValue('')) > 0) || !(size(self.?rangeBegin.orValue('')) > 0) || (isCIDR(self.networkCIDR) && isIP(self.rangeBegin) && cidr(self.networkCIDR).containsIP(self.rangeBegin))"
                    - fieldPath: .rangeEnd
                      message: must be an address inside networkCIDR
                      rule: "!(size(self.?networkCIDR.orValue('')) > 0) || !(size(self.?rangeEnd.orValue('')) > 0) || (isCIDR(self.networkCIDR) && isIP(self.rangeEnd) && cidr(self.networkCIDR).containsIP(self.rangeEnd))"
                  disableHostNetwork:
                    description: Use the pod network. Machines can then boot from virtual media only.
                    type: boolean
                  externalCallbackURL:
                    description: URL at which agents reach the API from outside.
                    format: uri
                    type: string
                  externalIP:
                    description: Address at which agents and BMCs reach Ironic from outside.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IP address
                      rule: self == '' || isIP(self)
                  imageServerExternalURL:
                    description: URL at which agents and BMCs reach the image server from outside.
                    format: uri
                    type: string
                  imageServerPort:
                    default: 6180
                    description: Port of the image server.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  imageServerTLSPort:
                    default: 6183
                    description: Port of the image server with TLS.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  ingress:
                    description: Publish the API and the images through an Ingress.
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations of the Ingress.
                        type: object
                      host:
                        description: Host name that the Ingress serves. Required.
                        maxLength: 253
                        type: string
                      ingressClassName:
                        description: Class of the Ingress.
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .host
                      message: must be a host name in lower case
                      rule: >-
                        has(self.host) && !isIP(self.host) &&
                        self.host.matches('^([*][.])?[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  interface:
                    description: Name of the node's interface on the provisioning network.
                    type: string
                    x-kubernetes-validations:
                    - message: must have no line break
                      rule: "!self.trim().matches('[\\\\r\\\\n]')"
                  ipAddress:
                    description: Ironic's address on the provisioning network.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IP address
                      rule: self == '' || isIP(self)
                  ipAddressManager:
                    description: "Deprecated: use `keepalived`."
                    enum:
                    - ""
                    - keepalived
                    - null
                    nullable: true
                    type: string
                  keepalived:
                    description: Keep `ipAddress` on whichever node runs Ironic.
                    nullable: true
                    properties:
                      additionalVIPs:
                        description: Addresses to keep besides `ipAddress`.
                        items:
                          properties:
                            interface:
                              description: Interface that gets the address.
                              minLength: 1
                              type: string
                            ipAddress:
                              description: The address.
                              maxLength: 64
                              minLength: 1
                              type: string
                            prefix:
                              description: Prefix length of its network.
                              format: int32
                              maximum: 128.0
                              minimum: 0.0
                              nullable: true
                              type: integer
                          required:
                          - interface
                          - ipAddress
                          type: object
                        maxItems: 1024
                        type: array
                      enabled:
                        description: Run keepalived.
                        type: boolean
                    required:
                    - enabled
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .additionalVIPs
                      message: every ipAddress must be an IP address
                      rule: "!self.enabled || !has(self.additionalVIPs) || self.additionalVIPs.all(v, isIP(v.ipAddress))"
                  macAddresses:
                    description: MAC addresses by which to find the provisioning interface.
                    items:
                      maxLength: 512
                      type: string
                    maxItems: 4096
                    type: array
                    x-kubernetes-validations:
                    - message: no item may have a line break
                      rule: "!self.exists(item, item.trim().matches('[\\\\r\\\\n]'))"
                  prometheusExporterPort:
                    default: 9608
                    description: Port of the exporter.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  rpcPort:
                    default: 6189
                    description: Port for calls between Ironic's processes.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - fieldPath: .disableHostNetwork
                  message: excludes bindInterface, dhcp, interface, ipAddress, macAddresses and keepalived
                  rule: "!self.?disableHostNetwork.orValue(false) || !(self.?bindInterface.orValue(false) || has(self.dhcp) || (size(self.?interface.orValue('')) > 0) || (size(self.?ipAddress.orValue('')) > 0) || (size(self.?macAddresses.orValue([])) > 0) || has(self.keepalived))"
                - fieldPath: .externalIP
                  message: excludes ingress, externalCallbackURL and imageServerExternalURL
                  rule: "!(size(self.?externalIP.orValue('')) > 0) || !(has(self.ingress) || (size(self.?externalCallbackURL.orValue('')) > 0) || (size(self.?imageServerExternalURL.orValue('')) > 0))"
                - message: without ingress, externalCallbackURL and imageServerExternalURL go together
                  rule: >-
                    has(self.ingress) || (size(self.?externalCallbackURL.orValue('')) > 0) ==
                    (size(self.?imageServerExternalURL.orValue('')) > 0)
                - fieldPath: .dhcp
                  message: needs ipAddress, interface or macAddresses
                  rule: "!has(self.dhcp) || (size(self.?ipAddress.orValue('')) > 0) || (size(self.?interface.orValue('')) > 0) || (size(self.?macAddresses.orValue([])) > 0)"
                - fieldPath: .ipAddress
                  message: must be inside dhcp.networkCIDR
                  rule: "!(size(self.?ipAddress.orValue('')) > 0) || !(size(self.?dhcp.?networkCIDR.orValue('')) > 0) || (isCIDR(self.dhcp.networkCIDR) && isIP(self.ipAddress) && cidr(self.dhcp.networkCIDR).containsIP(self.ipAddress))"
                - message: keepalived needs ipAddress and interface
                  rule: "!(self.?keepalived.?enabled.orValue(false) || (size(self.?ipAddressManager.orValue('')) > 0)) || ((size(self.?ipAddress.orValue('')) > 0) && (size(self.?interface.orValue('')) > 0))"
                - fieldPath: .ipAddressManager
                  message: cannot be used with keepalived.enabled
                  rule: "!(self.?keepalived.?enabled.orValue(false) && (size(self.?ipAddressManager.orValue('')) > 0))"
              networkingService:
                description: The service that configures switch ports.
                properties:
                  enabled:
                    description: Run the service. Needs Ironic 35.0.
                    type: boolean
                  providerNetworks:
                    description: How a machine's switch port is set up in each stage of its life.
                    items:
                      properties:
                        allowedVLANs:
                          description: >-
                            Tagged VLANs, each an ID or a range such as "100-200". For trunk and hybrid
                            ports.
                          items:
                            maxLength: 16
                            type: string
                          maxItems: 1024
                          type: array
                        mode:
                          default: access
                          description: Mode of the switch port.
                          enum:
                          - access
                          - trunk
                          - hybrid
                          type: string
                        mtu:
                          description: MTU of the switch port.
                          format: int32
                          maximum: 9216.0
                          minimum: 1280.0
                          nullable: true
                          type: integer
                        nativeVLAN:
                          description: The untagged VLAN.
                          format: int32
                          maximum: 4094.0
                          minimum: 1.0
                          type: integer
                        type:
                          description: Stage in which the network is used.
                          enum:
                          - idle
                          - inspection
                          - cleaning
                          - rescuing
                          - servicing
                          - provisioning
                          type: string
                      required:
                      - nativeVLAN
                      - type
                      type: object
                    maxItems: 8
                    type: array
                  switchConfigSecretName:
                    description: >-
                      Secret with `switch-configs.conf`. When empty, one is created for Bare Metal
                      Operator to fill.
                    type: string
                  switchCredentialsSecretName:
                    description: >-
                      Secret with the switches' keys. When empty, one is created for Bare Metal
                      Operator to fill.
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .providerNetworks
                  message: each type may appear once
                  rule: "!self.?enabled.orValue(false) || !has(self.providerNetworks) || self.providerNetworks.all(n, self.providerNetworks.exists_one(other, other.type == n.type))"
                - fieldPath: .providerNetworks
                  message: allowedVLANs is required for trunk and hybrid, and forbidden for access
                  rule: "!self.?enabled.orValue(false) || !has(self.providerNetworks) || self.providerNetworks.all(n, (n.mode == 'access') != (has(n.allowedVLANs) && size(n.allowedVLANs) > 0))"
                - fieldPath: .providerNetworks
                  message: each of allowedVLANs must be an ID from 1 to 4094, or a rising range of them
                  rule: "!self.?enabled.orValue(false) || !has(self.providerNetworks) || self.providerNetworks.all(n, !has(n.allowedVLANs) || n.allowedVLANs.all(v, v.matches('^ *[+]?[0-9]+ *(- *[+]?[0-9]+ *)?$') && int(v.split('-')[0].trim()) >= 1 && (v.contains('-') ? int(v.split('-')[0].trim()) < int(v.split('-')[1].trim()) && int(v.split('-')[1].trim()) <= 4094 : int(v.split('-')[0].trim()) <= 4094)))"
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels of the nodes that may run the pods.
                type: object
              overrides:
                description: Changes made to the generated pods, last of all.
                properties:
                  agentImages:
                    description: Where machines get the agent, at most once for each architecture.
                    items:
                      properties:
                        architecture:
                          description: Architecture that boots this image. When empty, every other one.
                          enum:
                          - ""
                          - x86_64
                          - aarch64
                          type: string
                        initramfs:
                          description: "URL of the initramfs: `http`, `https`, `oci` or `file`."
                          maxLength: 4096
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be an http, https or oci URL with a host, or a file URL with an absolute
                              path
                            rule: self.trim().matches('^(?i)((https?|oci)://[^/?#]|file:(///|/[^/]))')
                        kernel:
                          description: "URL of the kernel: `http`, `https`, `oci` or `file`."
                          maxLength: 4096
                          type: string
                          x-kubernetes-validations:
                          - message: >-
                              must be an http, https or oci URL with a host, or a file URL with an absolute
                              path
                            rule: self.trim().matches('^(?i)((https?|oci)://[^/?#]|file:(///|/[^/]))')
                      required:
                      - initramfs
                      - kernel
                      type: object
                    maxItems: 3
                    type: array
                    x-kubernetes-validations:
                    - message: each architecture may appear once
                      rule: "['', 'x86_64', 'aarch64'].all(name, size(self.filter(image, has(image.architecture) ? image.architecture == name : name == '')) <= 1)"
                  annotations:
                    additionalProperties:
                      type: string
                    description: Added to the pods' annotations. The operator's own win.
                    type: object
                  containerOverrideMode:
                    description: >-
                      Whether a container here replaces the generated one of its name (the default)
                      or merges into it.
                    enum:
                    - replace
                    - merge
                    - null
                    nullable: true
                    type: string
                  containers:
                    description: Containers to change, by name, or to add. Needs the `Overrides` feature gate.
                    items:
                      properties:
                        args:
                          items:
                            type: string
                          type: array
                        command:
                          items:
                            type: string
                          type: array
                        env:
                          items:
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                              valueFrom:
                                properties:
                                  configMapKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  fileKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      optional:
                                        type: boolean
                                      path:
                                        type: string
                                      volumeName:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    - volumeName
                                    type: object
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        envFrom:
                          items:
                            properties:
                              configMapRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                              prefix:
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        image:
                          type: string
                        imagePullPolicy:
                          type: string
                        lifecycle:
                          properties:
                            postStart:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            preStop:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            stopSignal:
                              type: string
                          type: object
                        livenessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        name:
                          type: string
                        ports:
                          items:
                            properties:
                              containerPort:
                                format: int32
                                type: integer
                              hostIP:
                                type: string
                              hostPort:
                                format: int32
                                type: integer
                              name:
                                type: string
                              protocol:
                                type: string
                            required:
                            - containerPort
                            type: object
                          type: array
                        readinessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        resizePolicy:
                          items:
                            properties:
                              resourceName:
                                type: string
                              restartPolicy:
                                type: string
                            required:
                            - resourceName
                            - restartPolicy
                            type: object
                          type: array
                        resources:
                          properties:
                            claims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  request:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            limits:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        restartPolicy:
                          type: string
                        restartPolicyRules:
                          items:
                            properties:
                              action:
                                type: string
                              exitCodes:
                                properties:
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      format: int32
                                      type: integer
                                    type: array
                                required:
                                - operator
                                type: object
                            required:
                            - action
                            type: object
                          type: array
                        securityContext:
                          properties:
                            allowPrivilegeEscalation:
                              type: boolean
                            appArmorProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            capabilities:
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              type: boolean
                            procMount:
                              type: string
                            readOnlyRootFilesystem:
                              type: boolean
                            runAsGroup:
                              format: int64
                              type: integer
                            runAsNonRoot:
                              type: boolean
                            runAsUser:
                              format: int64
                              type: integer
                            seLinuxOptions:
                              properties:
                                level:
                                  type: string
                                role:
                                  type: string
                                type:
                                  type: string
                                user:
                                  type: string
                              type: object
                            seccompProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            windowsOptions:
                              properties:
                                gmsaCredentialSpec:
                                  type: string
                                gmsaCredentialSpecName:
                                  type: string
                                hostProcess:
                                  type: boolean
                                runAsUserName:
                                  type: string
                              type: object
                          type: object
                        startupProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        stdin:
                          type: boolean
                        stdinOnce:
                          type: boolean
                        terminationMessagePath:
                          type: string
                        terminationMessagePolicy:
                          type: string
                        tty:
                          type: boolean
                        volumeDevices:
                          items:
                            properties:
                              devicePath:
                                type: string
                              name:
                                type: string
                            required:
                            - devicePath
                            - name
                            type: object
                          type: array
                        volumeMounts:
                          items:
                            properties:
                              mountPath:
                                type: string
                              mountPropagation:
                                type: string
                              name:
                                type: string
                              readOnly:
                                type: boolean
                              recursiveReadOnly:
                                type: string
                              subPath:
                                type: string
                              subPathExpr:
                                type: string
                            required:
                            - mountPath
                            - name
                            type: object
                          type: array
                        workingDir:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  httpdLivenessProbe:
                    description: Replaces the liveness probe of `httpd`.
                    nullable: true
                    properties:
                      exec:
                        properties:
                          command:
                            items:
                              type: string
                            type: array
                        type: object
                      failureThreshold:
                        format: int32
                        type: integer
                      grpc:
                        properties:
                          port:
                            format: int32
                            type: integer
                          service:
                            type: string
                        required:
                        - port
                        type: object
                      httpGet:
                        properties:
                          host:
                            type: string
                          httpHeaders:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          path:
                            type: string
                          port:
                            x-kubernetes-int-or-string: true
                          scheme:
                            type: string
                        required:
                        - port
                        type: object
                      initialDelaySeconds:
                        format: int32
                        type: integer
                      periodSeconds:
                        format: int32
                        type: integer
                      successThreshold:
                        format: int32
                        type: integer
                      tcpSocket:
                        properties:
                          host:
                            type: string
                          port:
                            x-kubernetes-int-or-string: true
                        required:
                        - port
                        type: object
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      timeoutSeconds:
                        format: int32
                        type: integer
                    type: object
                  httpdReadinessProbe:
                    description: Replaces the readiness probe of `httpd`.
                    nullable: true
                    properties:
                      exec:
                        properties:
                          command:
                            items:
                              type: string
                            type: array
                        type: object
                      failureThreshold:
                        format: int32
                        type: integer
                      grpc:
                        properties:
                          port:
                            format: int32
                            type: integer
                          service:
                            type: string
                        required:
                        - port
                        type: object
                      httpGet:
                        properties:
                          host:
                            type: string
                          httpHeaders:
                            items:
                              properties:
                                name:
                                  type: string
                                value:
                                  type: string
                              required:
                              - name
                              - value
                              type: object
                            type: array
                          path:
                            type: string
                          port:
                            x-kubernetes-int-or-string: true
                          scheme:
                            type: string
                        required:
                        - port
                        type: object
                      initialDelaySeconds:
                        format: int32
                        type: integer
                      periodSeconds:
                        format: int32
                        type: integer
                      successThreshold:
                        format: int32
                        type: integer
                      tcpSocket:
                        properties:
                          host:
                            type: string
                          port:
                            x-kubernetes-int-or-string: true
                        required:
                        - port
                        type: object
                      terminationGracePeriodSeconds:
                        format: int64
                        type: integer
                      timeoutSeconds:
                        format: int32
                        type: integer
                    type: object
                  initContainers:
                    description: >-
                      Init containers to change, by name, or to add. Needs the `Overrides` feature
                      gate.
                    items:
                      properties:
                        args:
                          items:
                            type: string
                          type: array
                        command:
                          items:
                            type: string
                          type: array
                        env:
                          items:
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                              valueFrom:
                                properties:
                                  configMapKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  fileKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      optional:
                                        type: boolean
                                      path:
                                        type: string
                                      volumeName:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    - volumeName
                                    type: object
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        envFrom:
                          items:
                            properties:
                              configMapRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                              prefix:
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        image:
                          type: string
                        imagePullPolicy:
                          type: string
                        lifecycle:
                          properties:
                            postStart:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            preStop:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            stopSignal:
                              type: string
                          type: object
                        livenessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        name:
                          type: string
                        ports:
                          items:
                            properties:
                              containerPort:
                                format: int32
                                type: integer
                              hostIP:
                                type: string
                              hostPort:
                                format: int32
                                type: integer
                              name:
                                type: string
                              protocol:
                                type: string
                            required:
                            - containerPort
                            type: object
                          type: array
                        readinessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        resizePolicy:
                          items:
                            properties:
                              resourceName:
                                type: string
                              restartPolicy:
                                type: string
                            required:
                            - resourceName
                            - restartPolicy
                            type: object
                          type: array
                        resources:
                          properties:
                            claims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  request:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            limits:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        restartPolicy:
                          type: string
                        restartPolicyRules:
                          items:
                            properties:
                              action:
                                type: string
                              exitCodes:
                                properties:
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      format: int32
                                      type: integer
                                    type: array
                                required:
                                - operator
                                type: object
                            required:
                            - action
                            type: object
                          type: array
                        securityContext:
                          properties:
                            allowPrivilegeEscalation:
                              type: boolean
                            appArmorProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            capabilities:
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              type: boolean
                            procMount:
                              type: string
                            readOnlyRootFilesystem:
                              type: boolean
                            runAsGroup:
                              format: int64
                              type: integer
                            runAsNonRoot:
                              type: boolean
                            runAsUser:
                              format: int64
                              type: integer
                            seLinuxOptions:
                              properties:
                                level:
                                  type: string
                                role:
                                  type: string
                                type:
                                  type: string
                                user:
                                  type: string
                              type: object
                            seccompProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            windowsOptions:
                              properties:
                                gmsaCredentialSpec:
                                  type: string
                                gmsaCredentialSpecName:
                                  type: string
                                hostProcess:
                                  type: boolean
                                runAsUserName:
                                  type: string
                              type: object
                          type: object
                        startupProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        stdin:
                          type: boolean
                        stdinOnce:
                          type: boolean
                        terminationMessagePath:
                          type: string
                        terminationMessagePolicy:
                          type: string
                        tty:
                          type: boolean
                        volumeDevices:
                          items:
                            properties:
                              devicePath:
                                type: string
                              name:
                                type: string
                            required:
                            - devicePath
                            - name
                            type: object
                          type: array
                        volumeMounts:
                          items:
                            properties:
                              mountPath:
                                type: string
                              mountPropagation:
                                type: string
                              name:
                                type: string
                              readOnly:
                                type: boolean
                              recursiveReadOnly:
                                type: string
                              subPath:
                                type: string
                              subPathExpr:
                                type: string
                            required:
                            - mountPath
                            - name
                            type: object
                          type: array
                        workingDir:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: Added to the pods' labels. The operator's own win.
                    type: object
                  tolerations:
                    description: Tolerations of the pods.
                    items:
                      properties:
                        effect:
                          type: string
                        key:
                          type: string
                        operator:
                          type: string
                        tolerationSeconds:
                          format: int64
                          type: integer
                        value:
                          type: string
                      type: object
                    type: array
                  volumes:
                    description: Volumes to replace, by name, or to add. Needs the `Overrides` feature gate.
                    items:
                      properties:
                        awsElasticBlockStore:
                          properties:
                            fsType:
                              type: string
                            partition:
                              format: int32
                              type: integer
                            readOnly:
                              type: boolean
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        azureDisk:
                          properties:
                            cachingMode:
                              type: string
                            diskName:
                              type: string
                            diskURI:
                              type: string
                            fsType:
                              type: string
                            kind:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - diskName
                          - diskURI
                          type: object
                        azureFile:
                          properties:
                            readOnly:
                              type: boolean
                            secretName:
                              type: string
                            shareName:
                              type: string
                          required:
                          - secretName
                          - shareName
                          type: object
                        cephfs:
                          properties:
                            monitors:
                              items:
                                type: string
                              type: array
                            path:
                              type: string
                            readOnly:
                              type: boolean
                            secretFile:
                              type: string
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            user:
                              type: string
                          required:
                          - monitors
                          type: object
                        cinder:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        configMap:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  key:
                                    type: string
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        csi:
                          properties:
                            driver:
                              type: string
                            fsType:
                              type: string
                            nodePublishSecretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            readOnly:
                              type: boolean
                            volumeAttributes:
                              additionalProperties:
                                type: string
                              type: object
                          required:
                          - driver
                          type: object
                        downwardAPI:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                required:
                                - path
                                type: object
                              type: array
                          type: object
                        emptyDir:
                          properties:
                            medium:
                              type: string
                            sizeLimit:
                              nullable: true
                              x-kubernetes-int-or-string: true
                          type: object
                        ephemeral:
                          properties:
                            volumeClaimTemplate:
                              properties:
                                metadata:
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    creationTimestamp:
                                      format: date-time
                                      type: string
                                    deletionGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    deletionTimestamp:
                                      format: date-time
                                      type: string
                                    finalizers:
                                      items:
                                        type: string
                                      type: array
                                    generateName:
                                      type: string
                                    generation:
                                      format: int64
                                      type: integer
                                    labels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    managedFields:
                                      items:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldsType:
                                            type: string
                                          fieldsV1:
                                            type: object
                                          manager:
                                            type: string
                                          operation:
                                            type: string
                                          subresource:
                                            type: string
                                          time:
                                            format: date-time
                                            type: string
                                        type: object
                                      type: array
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    ownerReferences:
                                      items:
                                        properties:
                                          apiVersion:
                                            type: string
                                          blockOwnerDeletion:
                                            type: boolean
                                          controller:
                                            type: boolean
                                          kind:
                                            type: string
                                          name:
                                            type: string
                                          uid:
                                            type: string
                                        required:
                                        - apiVersion
                                        - kind
                                        - name
                                        - uid
                                        type: object
                                      type: array
                                    resourceVersion:
                                      type: string
                                    selfLink:
                                      type: string
                                    uid:
                                      type: string
                                  type: object
                                spec:
                                  properties:
                                    accessModes:
                                      items:
                                        type: string
                                      type: array
                                    dataSource:
                                      properties:
                                        apiGroup:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      type: object
                                    dataSourceRef:
                                      properties:
                                        apiGroup:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      type: object
                                    resources:
                                      properties:
                                        limits:
                                          additionalProperties:
                                            x-kubernetes-int-or-string: true
                                          type: object
                                        requests:
                                          additionalProperties:
                                            x-kubernetes-int-or-string: true
                                          type: object
                                      type: object
                                    selector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    storageClassName:
                                      type: string
                                    volumeAttributesClassName:
                                      type: string
                                    volumeMode:
                                      type: string
                                    volumeName:
                                      type: string
                                  type: object
                              required:
                              - spec
                              type: object
                          type: object
                        fc:
                          properties:
                            fsType:
                              type: string
                            lun:
                              format: int32
                              type: integer
                            readOnly:
                              type: boolean
                            targetWWNs:
                              items:
                                type: string
                              type: array
                            wwids:
                              items:
                                type: string
                              type: array
                          type: object
                        flexVolume:
                          properties:
                            driver:
                              type: string
                            fsType:
                              type: string
                            options:
                              additionalProperties:
                                type: string
                              type: object
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                          required:
                          - driver
                          type: object
                        flocker:
                          properties:
                            datasetName:
                              type: string
                            datasetUUID:
                              type: string
                          type: object
                        gcePersistentDisk:
                          properties:
                            fsType:
                              type: string
                            partition:
                              format: int32
                              type: integer
                            pdName:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - pdName
                          type: object
                        gitRepo:
                          properties:
                            directory:
                              type: string
                            repository:
                              type: string
                            revision:
                              type: string
                          required:
                          - repository
                          type: object
                        glusterfs:
                          properties:
                            endpoints:
                              type: string
                            path:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - endpoints
                          - path
                          type: object
                        hostPath:
                          properties:
                            path:
                              type: string
                            type:
                              type: string
                          required:
                          - path
                          type: object
                        image:
                          properties:
                            pullPolicy:
                              type: string
                            reference:
                              type: string
                          type: object
                        iscsi:
                          properties:
                            chapAuthDiscovery:
                              type: boolean
                            chapAuthSession:
                              type: boolean
                            fsType:
                              type: string
                            initiatorName:
                              type: string
                            iqn:
                              type: string
                            iscsiInterface:
                              type: string
                            lun:
                              format: int32
                              type: integer
                            portals:
                              items:
                                type: string
                              type: array
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            targetPortal:
                              type: string
                          required:
                          - iqn
                          - lun
                          - targetPortal
                          type: object
                        name:
                          type: string
                        nfs:
                          properties:
                            path:
                              type: string
                            readOnly:
                              type: boolean
                            server:
                              type: string
                          required:
                          - path
                          - server
                          type: object
                        persistentVolumeClaim:
                          properties:
                            claimName:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - claimName
                          type: object
                        photonPersistentDisk:
                          properties:
                            fsType:
                              type: string
                            pdID:
                              type: string
                          required:
                          - pdID
                          type: object
                        portworxVolume:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        projected:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            sources:
                              items:
                                properties:
                                  clusterTrustBundle:
                                    properties:
                                      labelSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                      path:
                                        type: string
                                      signerName:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                  configMap:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  downwardAPI:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                          required:
                                          - path
                                          type: object
                                        type: array
                                    type: object
                                  podCertificate:
                                    properties:
                                      certificateChainPath:
                                        type: string
                                      credentialBundlePath:
                                        type: string
                                      keyPath:
                                        type: string
                                      keyType:
                                        type: string
                                      maxExpirationSeconds:
                                        format: int32
                                        type: integer
                                      signerName:
                                        type: string
                                    required:
                                    - keyType
                                    - signerName
                                    type: object
                                  secret:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  serviceAccountToken:
                                    properties:
                                      audience:
                                        type: string
                                      expirationSeconds:
                                        format: int64
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                type: object
                              type: array
                          type: object
                        quobyte:
                          properties:
                            group:
                              type: string
                            readOnly:
                              type: boolean
                            registry:
                              type: string
                            tenant:
                              type: string
                            user:
                              type: string
                            volume:
                              type: string
                          required:
                          - registry
                          - volume
                          type: object
                        rbd:
                          properties:
                            fsType:
                              type: string
                            image:
                              type: string
                            keyring:
                              type: string
                            monitors:
                              items:
                                type: string
                              type: array
                            pool:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            user:
                              type: string
                          required:
                          - image
                          - monitors
                          type: object
                        scaleIO:
                          properties:
                            fsType:
                              type: string
                            gateway:
                              type: string
                            protectionDomain:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            sslEnabled:
                              type: boolean
                            storageMode:
                              type: string
                            storagePool:
                              type: string
                            system:
                              type: string
                            volumeName:
                              type: string
                          required:
                          - gateway
                          - secretRef
                          - system
                          type: object
                        secret:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  key:
                                    type: string
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            optional:
                              type: boolean
                            secretName:
                              type: string
                          type: object
                        storageos:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            volumeName:
                              type: string
                            volumeNamespace:
                              type: string
                          type: object
                        vsphereVolume:
                          properties:
                            fsType:
                              type: string
                            storagePolicyID:
                              type: string
                            storagePolicyName:
                              type: string
                            volumePath:
                              type: string
                          required:
                          - volumePath
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                type: object
              prometheusExporter:
                description: The exporter of hardware sensor data.
                nullable: true
                properties:
                  bindAddress:
                    default: "0.0.0.0"
                    description: Address that the exporter listens on.
                    maxLength: 64
                    type: string
                    x-kubernetes-validations:
                    - message: must be an IP address
                      rule: self == '' || isIP(self)
                  disableServiceMonitor:
                    description: Create no ServiceMonitor.
                    type: boolean
                  enabled:
                    description: Run the exporter.
                    type: boolean
                  sensorCollectionInterval:
                    default: 60
                    description: Seconds between two readings of the sensors.
                    format: int64
                    minimum: 60.0
                    type: integer
                required:
                - enabled
                type: object
                x-kubernetes-validations:
                - fieldPath: .bindAddress
                  message: cannot be a loopback address unless disableServiceMonitor is true
                  rule: "!self.enabled || self.?disableServiceMonitor.orValue(false) || !isIP(self.bindAddress) || !ip(self.bindAddress).isLoopback()"
              tls:
                description: Certificates and trust.
                properties:
                  bmcCA:
                    description: Certificates that verify BMCs.
                    nullable: true
                    properties:
                      kind:
                        description: Kind of the object.
                        enum:
                        - ConfigMap
                        - Secret
                        type: string
                      name:
                        description: Name of the object, in the Ironic's namespace.
                        minLength: 1
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  bmcCAName:
                    description: "Deprecated: use `bmcCA` with kind Secret."
                    type: string
                  certificateName:
                    description: TLS Secret for the API and the image server. Setting it turns TLS on.
                    type: string
                  disableVirtualMediaTLS:
                    description: Serve virtual media over plain HTTP, for BMCs that need it.
                    type: boolean
                  insecureRPC:
                    description: Do not verify certificates between Ironic's replicas. Needs `highAvailability`.
                    nullable: true
                    type: boolean
                  trustedCA:
                    description: Certificates that verify image servers and other services.
                    nullable: true
                    properties:
                      key:
                        description: Key that holds the bundle. When empty, the first key in byte order.
                        type: string
                      kind:
                        description: Kind of the object.
                        enum:
                        - ConfigMap
                        - Secret
                        type: string
                      name:
                        description: Name of the object, in the Ironic's namespace.
                        minLength: 1
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  trustedCAName:
                    description: "Deprecated: use `trustedCA` with kind ConfigMap."
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .bmcCAName
                  message: disagrees with bmcCA
                  rule: "!has(self.bmcCA) || !(size(self.?bmcCAName.orValue('')) > 0) || (self.bmcCA.kind == 'Secret' && self.bmcCA.name == self.bmcCAName)"
                - fieldPath: .trustedCAName
                  message: disagrees with trustedCA
                  rule: "!has(self.trustedCA) || !(size(self.?trustedCAName.orValue('')) > 0) || (self.trustedCA.kind == 'ConfigMap' && self.trustedCA.name == self.trustedCAName)"
              version:
                description: |-
                  Ironic's version, such as "38.0", or "latest". When empty, the operator's `--ironic-version`, else
                  the one that is installed, else the newest release.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be one of 32.0, 33.0, 34.0, 35.0, 37.0, 38.0, latest
                  rule: self.matches('^(latest|[+]?0*(32|33|34|35|37|38)[.][+]?0+)?$')
            type: object
            x-kubernetes-validations:
            - fieldPath: .networking.ipAddress
              message: cannot be used with highAvailability
              rule: "!(self.?highAvailability.orValue(false) && (size(self.?networking.?ipAddress.orValue('')) > 0))"
            - fieldPath: .networking.dhcp
              message: cannot be used with highAvailability
              rule: "!(self.?highAvailability.orValue(false) && self.?networking.?dhcp.hasValue())"
            - fieldPath: .networking.keepalived
              message: cannot be used with highAvailability
              rule: "!(self.?highAvailability.orValue(false) && self.?networking.?keepalived.?enabled.orValue(false))"
            - fieldPath: .networking.ipAddressManager
              message: cannot be used with highAvailability
              rule: "!(self.?highAvailability.orValue(false) && (size(self.?networking.?ipAddressManager.orValue('')) > 0))"
            - fieldPath: .database
              message: is required with highAvailability
              rule: "!self.?highAvailability.orValue(false) || has(self.database)"
            - fieldPath: .prometheusExporter.disableServiceMonitor
              message: must be true with highAvailability
              rule: "!(self.?highAvailability.orValue(false) && self.?prometheusExporter.?enabled.orValue(false)) || self.?prometheusExporter.?disableServiceMonitor.orValue(false)"
            - fieldPath: .tls.insecureRPC
              message: needs highAvailability
              rule: self.?highAvailability.orValue(false) || !self.?tls.?insecureRPC.hasValue()
            - fieldPath: .version
              message: networking.dhcp.extraRanges needs 37.0 or newer
              rule: "!((size(self.?networking.?dhcp.?extraRanges.orValue([])) > 0) && has(self.version) && self.version.matches('^[+]?0*(32|33|34|35)[.][+]?0+$'))"
            - fieldPath: .version
              message: networkingService needs 35.0 or newer
              rule: "!(self.?networkingService.?enabled.orValue(false) && has(self.version) && self.version.matches('^[+]?0*(32|33|34)[.][+]?0+$'))"
            - fieldPath: .networking.imageServerPort
              message: is the same as another port
              rule: "!(true && self.?networking.?imageServerPort.orValue(6180) in [true ? self.?networking.?apiPort.orValue(6385) : 0])"
            - fieldPath: .networking.rpcPort
              message: is the same as another port
              rule: "!(true && self.?networking.?rpcPort.orValue(6189) in [true ? self.?networking.?apiPort.orValue(6385) : 0, true ? self.?networking.?imageServerPort.orValue(6180) : 0])"
            - fieldPath: .networking.imageServerTLSPort
              message: is the same as another port
              rule: "!((size(self.?tls.?certificateName.orValue('')) > 0) && !self.?tls.?disableVirtualMediaTLS.orValue(false) && self.?networking.?imageServerTLSPort.orValue(6183) in [true ? self.?networking.?apiPort.orValue(6385) : 0, true ? self.?networking.?imageServerPort.orValue(6180) : 0, true ? self.?networking.?rpcPort.orValue(6189) : 0])"
            - fieldPath: .networking.prometheusExporterPort
              message: is the same as another port
              rule: "!(self.?prometheusExporter.?enabled.orValue(false) && self.?networking.?prometheusExporterPort.orValue(9608) in [true ? self.?networking.?apiPort.orValue(6385) : 0, true ? self.?networking.?imageServerPort.orValue(6180) : 0, true ? self.?networking.?rpcPort.orValue(6189) : 0, (size(self.?tls.?certificateName.orValue('')) > 0) && !self.?tls.?disableVirtualMediaTLS.orValue(false) ? self.?networking.?imageServerTLSPort.orValue(6183) : 0])"
            - fieldPath: .networking.prometheusExporterPort
              message: is the same as another port of the Service
              rule: "!(self.?prometheusExporter.?enabled.orValue(false) && self.?networking.?prometheusExporterPort.orValue(0) in [(size(self.?tls.?certificateName.orValue('')) > 0) ? 443 : 80, self.?highAvailability.orValue(false) ? -1 : (size(self.?tls.?certificateName.orValue('')) > 0) && !self.?tls.?disableVirtualMediaTLS.orValue(false) ? 8443 : 8080])"
          status:
            description: What the operator last saw.
            nullable: true
            properties:
              conditions:
                description: The `Ready` condition.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              installedVersion:
                description: The version that last became ready.
                type: string
              requestedVersion:
                description: The version being installed.
                type: string
            type: object
        title: Ironic
        type: object
        x-kubernetes-validations:
        - message: >-
            metadata.name must start with a letter, have no dots, and have at most 55
            characters (45 with a database, 44 with the networking service)
          optionalOldSelf: true
          rule: "oldSelf.hasValue() || (self.metadata.name.matches('^[a-z][-a-z0-9]*$') && size(self.metadata.name) <= (self.?spec.?networkingService.?enabled.orValue(false) ? 44 : self.?spec.?database.hasValue() ? 45 : 55))"
    served: true
    storage: true
    subresources:
      status: {}
