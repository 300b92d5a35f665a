# Has fleet-gitops build with Fleet's Job, and gives it the rights for that.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: rules.yaml
    target:
      kind: ClusterRole
      name: fleet-gitops-operator
  - target:
      kind: Deployment
      name: fleet-gitops-operator
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --bundle-builder=job
