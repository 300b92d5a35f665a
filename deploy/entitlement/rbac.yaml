apiVersion: v1
kind: ServiceAccount
metadata:
  name: entitlement-operator
  namespace: quintet-entitlement
---
# The UID of the runtime namespace identifies the installation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: entitlement-operator
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: entitlement-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: entitlement-operator
subjects:
  - kind: ServiceAccount
    name: entitlement-operator
    namespace: quintet-entitlement
---
# In RUNTIME_NAMESPACE. Other Secrets there, such as Flux's Git credentials, stay out of reach.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: entitlement-operator
  namespace: quintet-entitlement
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [flux-operator-entitlement]
    verbs: [get, list, watch, update]
  # The customer's licence, with --marketplace-type=license.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [flux-operator-license]
    verbs: [get, list, watch]
  # Kubernetes cannot limit create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [fluxcd.controlplane.io]
    resources: [fluxreports]
    resourceNames: [flux]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: entitlement-operator
  namespace: quintet-entitlement
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: entitlement-operator
subjects:
  - kind: ServiceAccount
    name: entitlement-operator
    namespace: quintet-entitlement
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: entitlement-operator-leader-election
  namespace: quintet-entitlement
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: entitlement-operator-leader-election
  namespace: quintet-entitlement
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: entitlement-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: entitlement-operator
    namespace: quintet-entitlement
