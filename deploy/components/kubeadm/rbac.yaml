# kubeadm's bootstrap provider keeps a bootstrap token here for each Machine, under a random name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capi-kubeconfig:NAMESPACE
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capi-kubeconfig:NAMESPACE
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capi-kubeconfig:NAMESPACE
subjects:
  - kind: ServiceAccount
    name: capi-kubeconfig
    namespace: NAMESPACE
