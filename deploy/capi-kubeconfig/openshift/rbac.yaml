apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-kubeconfig-operator
rules:
  - apiGroups: [config.openshift.io]
    resources: [infrastructures]
    resourceNames: [cluster]
    verbs: [list, watch]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    resourceNames: [cluster-api]
    verbs: [list, watch]
  # Kubernetes cannot limit create by name.
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators]
    verbs: [create]
  - apiGroups: [config.openshift.io]
    resources: [clusteroperators/status]
    resourceNames: [cluster-api]
    verbs: [patch]
  # Events about the two kinds above go to the namespace `default`.
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capi-kubeconfig-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capi-kubeconfig-operator
subjects:
  - kind: ServiceAccount
    name: capi-kubeconfig-operator
    namespace: quintet-capi-kubeconfig
