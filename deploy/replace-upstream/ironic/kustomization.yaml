# Shares ironic-standalone-operator's Lease, so that only one of the two ever works.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ironic-standalone-operator-system
resources:
  - ../../ironic
components:
  - ../../components/existing-namespace
patches:
  # Upstream's images, version and feature gates stay in force.
  - target: {kind: Deployment}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value:
          - configMapRef: {name: ironic-standalone-operator-config, optional: true}
