apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - rbac.yaml
patches:
  # The binary's default names are OpenShift's.
  - target: {kind: Deployment}
    patch: |-
      - op: replace
        path: /spec/template/spec/containers/0/args
        value: [--leader-elect]
  # Cluster API lives in openshift-cluster-api.
  - target: {kind: Role|RoleBinding, name: capi-kubeconfig-operator}
    patch: |-
      - op: replace
        path: /metadata/namespace
        value: openshift-cluster-api
  - target: {kind: ServiceAccount, name: capi-kubeconfig}
    patch: |-
      - op: replace
        path: /metadata/namespace
        value: openshift-cluster-api
  - target: {kind: ClusterRoleBinding, name: capi-kubeconfig}
    patch: |-
      - op: replace
        path: /subjects/0/namespace
        value: openshift-cluster-api
  # For --token-rotation=delete.
  - target: {kind: Role, name: capi-kubeconfig-operator}
    patch: |-
      - op: add
        path: /rules/-
        value:
          apiGroups: [""]
          resources: [secrets]
          resourceNames: [cluster-capi-operator-secret, capi-controllers-token]
          verbs: [delete]
