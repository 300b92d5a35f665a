# Needs the Prometheus Operator's CRDs. OPERATOR becomes the name of the kustomization's one Deployment.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - monitor.yaml
  - alerts.yaml
replacements:
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: {group: monitoring.coreos.com, name: OPERATOR}
        fieldPaths: [metadata.namespace]
  - source: {kind: Deployment, fieldPath: metadata.name}
    targets:
      - select: {kind: PrometheusRule, name: OPERATOR}
        fieldPaths: [spec.groups.0.rules.*.expr]
        options: {delimiter: '"', index: 1}
      - select: {kind: PrometheusRule, name: OPERATOR}
        fieldPaths: [spec.groups.0.name]
      - select: {kind: ServiceMonitor, name: OPERATOR}
        fieldPaths:
          - spec.selector.matchLabels.[app.kubernetes.io/name]
      - select: {group: monitoring.coreos.com, name: OPERATOR}
        fieldPaths:
          - metadata.labels.[app.kubernetes.io/name]
          - metadata.name
