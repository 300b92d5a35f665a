# Lets in only webhooks and scrapes. OPERATOR becomes the name of the kustomization's one Deployment.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
replacements:
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: {kind: NetworkPolicy, name: OPERATOR}
        fieldPaths: [metadata.namespace]
  - source: {kind: Deployment, fieldPath: metadata.name}
    targets:
      - select: {kind: NetworkPolicy, name: OPERATOR}
        fieldPaths:
          - spec.podSelector.matchLabels.[app.kubernetes.io/name]
          - metadata.labels.[app.kubernetes.io/name]
          - metadata.name
