image:
  # What goes before each image's name, such as registry.example.com/team.
  registry: ""
  # Empty means the chart's appVersion.
  tag: ""
  # Names of Secrets, which must exist in each operator's namespace.
  pullSecrets: []

# The next four match the folders under components/, and apply to every enabled operator.
highAvailability:
  enabled: false
otlp:
  enabled: false
  endpoint: http://jaeger.quintet-jaeger.svc:4317
  protocol: grpc
monitoring:
  enabled: false
  # For the ServiceMonitor and PrometheusRule, if your Prometheus selects them by label.
  labels: {}
networkPolicy:
  enabled: false

# Further objects, installed as they are written.
extraObjects: []

# Each operator also takes:
#   namespace                  an existing namespace, instead of a new quintet-<operator>
#   args                       flags to append; the last of a repeated flag wins
#   env                        a list of variables, as in a pod
#   resources                  merged into the default requests and limits
#   replicas, highAvailability.enabled
#   crds.enabled               install its CRDs, which no uninstall deletes
#   image                      repository, tag, digest and pullPolicy
#   podLabels, podAnnotations
#   nodeSelector, tolerations, priorityClassName, affinity, topologySpreadConstraints
#   volumes, volumeMounts      added, or replacing one of the same name or path
#   podSecurityContext, securityContext
#   service                    type and annotations: of the webhook's Service, else of the only one
#   serviceAccountAnnotations
# and the two Git operators:
#   ingress                    enabled, host, ingressClassName, annotations, and secretName for TLS
#   httpRoute                  enabled, host and parentRefs
#   tls                        enabled, and secretName (webhook-tls): TLS on the listener itself
entitlement:
  enabled: false
  # AWS Marketplace. It also takes productCode, roleArn, and publicKeyConfigMap (aws-public-key), with key.pem.
  aws:
    enabled: false
  # Signed licences. It also takes publicKeyConfigMap (license-public-key), with key.pem.
  license:
    enabled: false
capi-kubeconfig:
  enabled: false
  # Take the cluster's name from OpenShift, and report to its ClusterOperator.
  openshift:
    enabled: false
  # Let the kubeconfig do what kubeadm's bootstrap provider needs, as components/kubeadm does.
  kubeadm:
    enabled: false
gitreceiver:
  enabled: false
  # Rotate tokens at once, at the price of the right to read every Secret.
  watchSecrets:
    enabled: false
ironic:
  enabled: false
fleet-gitops:
  enabled: false
  # Build with Fleet's Job, as components/job-builder does.
  jobBuilder:
    enabled: false
  # Further Deployments, each with an id and optionally a nodeSelector.
  shards: []
