# Two replicas, on different nodes if there are two, of which a drain takes one at a time.
# OPERATOR becomes the name of the kustomization's one Deployment.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - budget.yaml
patches:
  - target: {kind: Deployment}
    path: deployment.yaml
replacements:
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: {kind: PodDisruptionBudget, name: OPERATOR}
        fieldPaths: [metadata.namespace]
  - source: {kind: Deployment, fieldPath: metadata.name}
    targets:
      - select: {kind: Deployment}
        fieldPaths:
          - spec.template.spec.topologySpreadConstraints.0.labelSelector.matchLabels.[app.kubernetes.io/name]
      - select: {kind: PodDisruptionBudget, name: OPERATOR}
        fieldPaths:
          - spec.selector.matchLabels.[app.kubernetes.io/name]
          - metadata.labels.[app.kubernetes.io/name]
          - metadata.name
