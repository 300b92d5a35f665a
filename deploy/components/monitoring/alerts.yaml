# kustomize fills in the first quoted word of each expr, so job comes first and only once.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: OPERATOR
  namespace: NAMESPACE
  labels:
    app.kubernetes.io/name: OPERATOR
spec:
  groups:
    - name: OPERATOR
      rules:
        - alert: QuintetOperatorDown
          expr: absent(up{job="OPERATOR"} == 1)
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No replica answers scrapes. Look at the operator's pods.
        - alert: QuintetNoLeader
          expr: max by (job, name) (leader_election_master_status{job="OPERATOR"}) == 0
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: No replica of {{ $labels.job }} holds the Lease {{ $labels.name }}, so nothing is reconciled.
        # The window is longer than the longest pause between two retries. A lost race is routine.
        - alert: QuintetPassesFailing
          expr: sum by (job, controller, reason) (rate(quintet_reconcile_failures_total{job="OPERATOR", reason!="Conflict"}[20m])) > 0
          for: 30m
          labels:
            severity: warning
          annotations:
            summary: "{{ $labels.job }} keeps failing with {{ $labels.reason }}. Its Warning Events name the objects."
        - alert: QuintetApiRequestsRefused
          expr: sum by (job, code) (rate(rest_client_requests_total{job="OPERATOR", code=~"401|403|5.."}[5m])) > 0
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The API server keeps answering {{ $labels.job }} with {{ $labels.code }}.
        # The rest each concern one operator, and are silent for the others. A reason may change while a fault lasts.
        - alert: QuintetGitRepoStalled
          expr: max by (job, resource_namespace, resource_name) (quintet_resource_condition{job="OPERATOR", kind="GitRepo", type="Stalled"}) == 1
          for: 15m
          labels:
            severity: warning
          annotations:
            summary: The GitRepo {{ $labels.resource_namespace }}/{{ $labels.resource_name }} deploys no new commit. Its Stalled condition says why.
        - alert: QuintetIronicNotReady
          expr: max by (job, resource_namespace, resource_name) (quintet_resource_condition{job="OPERATOR", kind="Ironic", type="Ready"}) == 0
          for: 15m
          labels:
            severity: critical
          annotations:
            summary: The Ironic {{ $labels.resource_namespace }}/{{ $labels.resource_name }} is not ready. Its Ready condition says why.
        - alert: QuintetDeliveriesDropped
          expr: sum by (job, receiver_namespace, receiver_name, outcome) (increase(gitreceiver_dropped_deliveries_total{job="OPERATOR"}[15m])) > 0
          labels:
            severity: warning
          annotations:
            summary: The GitReceiver {{ $labels.receiver_namespace }}/{{ $labels.receiver_name }} dropped a delivery as {{ $labels.outcome }}, so a push may wait for the next poll.
        - alert: QuintetEntitlementInvalid
          expr: max by (job, vendor) (entitlement_token_valid{job="OPERATOR"}) == 0
          for: 15m
          labels:
            severity: critical
          annotations:
            summary: There is no valid entitlement from {{ $labels.vendor }}. The operator's log says why.
        - alert: QuintetLicenseExpiresIn30Days
          expr: max by (job, vendor) (entitlement_license_expiry_timestamp_seconds{job="OPERATOR"}) - time() < 30 * 86400 >= 7 * 86400
          labels:
            severity: warning
          annotations:
            summary: The licence from {{ $labels.vendor }} expires within 30 days.
        - alert: QuintetLicenseExpiresIn7Days
          expr: max by (job, vendor) (entitlement_license_expiry_timestamp_seconds{job="OPERATOR"}) - time() < 7 * 86400
          labels:
            severity: critical
          annotations:
            summary: The licence from {{ $labels.vendor }} expires within 7 days, or has expired.
        - alert: QuintetKubeconfigExpiring
          expr: max by (job) (capi_kubeconfig_token_expiry_timestamp_seconds{job="OPERATOR"}) - time() < 900
          for: 5m
          labels:
            severity: critical
          annotations:
            summary: The management kubeconfig's token has not been renewed, and expires within 15 minutes.
