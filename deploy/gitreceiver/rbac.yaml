apiVersion: v1
kind: ServiceAccount
metadata:
  name: gitreceiver-operator
  namespace: quintet-gitreceiver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gitreceiver-operator
rules:
  # A patch records the path of a previous token, for the other replicas.
  - apiGroups: [configbutler.ai]
    resources: [gitreceivers]
    verbs: [get, list, watch, patch]
  - apiGroups: [configbutler.ai]
    resources: [gitreceivers/status]
    verbs: [patch]
  # Tokens are read by name. --watch-secrets needs more: see watch-secrets/.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories]
    verbs: [list, watch, patch]
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets]
    verbs: [list, watch, patch]
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos]
    verbs: [list, watch]
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gitreceiver-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gitreceiver-operator
subjects:
  - kind: ServiceAccount
    name: gitreceiver-operator
    namespace: quintet-gitreceiver
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gitreceiver-operator-leader-election
  namespace: quintet-gitreceiver
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gitreceiver-operator-leader-election
  namespace: quintet-gitreceiver
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gitreceiver-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: gitreceiver-operator
    namespace: quintet-gitreceiver
