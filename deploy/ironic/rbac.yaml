apiVersion: v1
kind: ServiceAccount
metadata:
  name: ironic-operator
  namespace: quintet-ironic
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ironic-operator
rules:
  # Patches add the finalizer and name generated credentials. Get is for an unreadable object's status.
  - apiGroups: [ironic.metal3.io]
    resources: [ironics]
    verbs: [get, list, watch, patch]
  - apiGroups: [ironic.metal3.io]
    resources: [ironics/status]
    verbs: [patch]
  # Lets children block their Ironic's deletion.
  - apiGroups: [ironic.metal3.io]
    resources: [ironics/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]
  # Why a pod or a migration fails.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # A restart waits for hosts that are being worked on.
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [list, watch]
  # Update is for the pods that upstream started, and for repeated variables, which apply refuses.
  - apiGroups: [apps]
    resources: [deployments, daemonsets]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [ingresses]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [monitoring.coreos.com]
    resources: [servicemonitors]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ironic-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ironic-operator
subjects:
  - kind: ServiceAccount
    name: ironic-operator
    namespace: quintet-ironic
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ironic-operator-leader-election
  namespace: quintet-ironic
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ironic-operator-leader-election
  namespace: quintet-ironic
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ironic-operator-leader-election
subjects:
  - kind: ServiceAccount
    name: ironic-operator
    namespace: quintet-ironic
