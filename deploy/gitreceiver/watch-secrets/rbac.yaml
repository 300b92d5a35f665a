# Only metadata is asked for, but Kubernetes has no narrower right: this can read every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gitreceiver-operator-watch-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gitreceiver-operator-watch-secrets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gitreceiver-operator-watch-secrets
subjects:
  - kind: ServiceAccount
    name: gitreceiver-operator
    namespace: quintet-gitreceiver
