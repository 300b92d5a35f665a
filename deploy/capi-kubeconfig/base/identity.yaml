# Who the published kubeconfig is. No pod runs as this account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capi-kubeconfig
  namespace: quintet-capi-kubeconfig
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-kubeconfig
rules:
  # Cluster API's connection test and health probe.
  - nonResourceURLs: [/]
    verbs: [get]
  # Matching Machines to Nodes, labelling them and removing them.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  # Draining a Node.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  # Waiting for its volumes to detach.
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capi-kubeconfig
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capi-kubeconfig
subjects:
  - kind: ServiceAccount
    name: capi-kubeconfig
    namespace: quintet-capi-kubeconfig
