apiVersion: v1
kind: ServiceAccount
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fleet-gitops-operator
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
rules:
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos]
    verbs: [get, list, watch, patch]
  - apiGroups: [fleet.cattle.io]
    resources: [gitrepos/status]
    verbs: [patch]
  - apiGroups: [fleet.cattle.io]
    resources: [gitreporestrictions, policies, bundledeployments]
    verbs: [list, watch]
  - apiGroups: [fleet.cattle.io]
    resources: [bundles]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [fleet.cattle.io]
    resources: [imagescans]
    verbs: [get, list, create, update, delete]
  # A Job that Fleet or the job builder left running is seen to its end.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, delete]
  # A failed Job's message is in its pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # Such a Job's targets are deleted with it.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, delete]
  # For spec.deleteNamespace, which needs the Namespace's consent.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fleet-gitops-operator
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fleet-gitops-operator
subjects:
  - kind: ServiceAccount
    name: fleet-gitops-operator
    namespace: quintet-fleet-gitops
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fleet-gitops-operator
subjects:
  - kind: ServiceAccount
    name: fleet-gitops-operator
    namespace: quintet-fleet-gitops
