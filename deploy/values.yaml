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

# Each operator also takes:
#   namespace                  an existing namespace, instead of a new quintet-<operator>
#   args                       flags to append; the last of a repeated flag wins
#   env                        a list of variables, as in a pod
#   resources                  merged into the default requests and limits
#   nodeSelector, tolerations, priorityClassName
#   serviceAccountAnnotations  such as an IAM role
entitlement:
  enabled: false
capi-kubeconfig:
  enabled: false
gitreceiver:
  enabled: false
ironic:
  enabled: false
fleet-gitops:
  enabled: false
  # Build with Fleet's Job, as components/job-builder does.
  jobBuilder:
    enabled: false
