apiVersion: v1
kind: ServiceAccount
metadata:
  name: capi-kubeconfig-operator
  namespace: quintet-capi-kubeconfig
---
# In --namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capi-kubeconfig-operator
  namespace: quintet-capi-kubeconfig
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [capi-kubeconfig]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [capi-kubeconfig]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kube-root-ca.crt]
    verbs: [list, watch]
  # In a Role, this shows only its own namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capi-kubeconfig-operator
  namespace: quintet-capi-kubeconfig
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capi-kubeconfig-operator
subjects:
  - kind: ServiceAccount
    name: capi-kubeconfig-operator
    namespace: quintet-capi-kubeconfig
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capi-kubeconfig-operator-leader-election
  namespace: quintet-capi-kubeconfig
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capi-kubeconfig-operator-leader-election
  namespace: quintet-capi-kubeconfig
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capi-kubeconfig-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: capi-kubeconfig-operator
    namespace: quintet-capi-kubeconfig
