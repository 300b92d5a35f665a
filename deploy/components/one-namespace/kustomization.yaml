# Has ironic or gitreceiver serve only the namespace that it runs in, with Roles in place of ClusterRoles.
# List it after any component that adds rights.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: (ironic|gitreceiver)-operator}
    path: deployment.yaml
  - target: {kind: Deployment, name: (ironic|gitreceiver)-operator}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=$(POD_NAMESPACE)}
  - target: {kind: ClusterRole, name: (ironic|gitreceiver)-operator.*}
    patch: |-
      - {op: replace, path: /kind, value: Role}
  - target: {kind: ClusterRoleBinding, name: (ironic|gitreceiver)-operator.*}
    patch: |-
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
replacements:
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Role}
        fieldPaths: [metadata.namespace]
        options: {create: true}
      - select: {kind: RoleBinding}
        fieldPaths: [metadata.namespace]
        options: {create: true}
