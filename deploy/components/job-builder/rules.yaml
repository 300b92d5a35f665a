- op: add
  path: /rules/-
  value:
    apiGroups: [batch]
    resources: [jobs]
    verbs: [create]
- op: add
  path: /rules/-
  value:
    apiGroups: [""]
    resources: [configmaps]
    verbs: [create, update]
- op: add
  path: /rules/-
  value:
    apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, create]
- op: add
  path: /rules/-
  value:
    apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings]
    verbs: [get, create, update]
# Jobs inherit its image, tolerations, node selector and pull Secrets.
- op: add
  path: /rules/-
  value:
    apiGroups: [apps]
    resources: [deployments]
    resourceNames: [fleet-controller]
    verbs: [get]
# The rest of what each Job's Role grants. Holding it spares the operator `escalate` and `bind`.
- op: add
  path: /rules/-
  value:
    apiGroups: [fleet.cattle.io]
    resources: [bundles/finalizers]
    verbs: [update]
- op: add
  path: /rules/-
  value:
    apiGroups: [""]
    resources: [events]
    verbs: [create]
