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
