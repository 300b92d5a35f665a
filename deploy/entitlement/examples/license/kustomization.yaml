# Switches the operator to signed licences. List it under `components:` beside deploy/entitlement. It needs:
#   kubectl -n quintet-entitlement create configmap license-public-key --from-file=key.pem=license.pub
#   kubectl -n quintet-entitlement create secret generic flux-operator-license --from-file=license=acme.license
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: entitlement-operator}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --marketplace-type=license
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --license-public-key-file=/etc/entitlement/key.pem
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: entitlement, mountPath: /etc/entitlement, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: entitlement, configMap: {name: license-public-key}}]
