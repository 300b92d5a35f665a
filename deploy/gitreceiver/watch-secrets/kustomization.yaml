# Add to your kustomization's `components` for instant token rotation, at the price of wider RBAC.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
patches:
  - target:
      kind: Deployment
      name: gitreceiver-operator
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --watch-secrets
