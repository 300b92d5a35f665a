# Lets capi-kubeconfig's kubeconfig serve kubeadm's bootstrap provider. Its Role belongs in kube-system,
# so list it in a kustomization above any that sets `namespace`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
replacements:
  - source: {kind: ServiceAccount, name: capi-kubeconfig, fieldPath: metadata.namespace}
    targets:
      - select: {kind: RoleBinding, namespace: kube-system}
        fieldPaths: [subjects.0.namespace]
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: {kind: Role, namespace: kube-system}
        fieldPaths: [metadata.name]
        options: {delimiter: ":", index: 1}
      - select: {kind: RoleBinding, namespace: kube-system}
        fieldPaths: [metadata.name, roleRef.name]
        options: {delimiter: ":", index: 1}
