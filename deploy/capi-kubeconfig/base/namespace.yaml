apiVersion: v1
kind: Namespace
metadata:
  name: quintet-capi-kubeconfig
  labels:
    pod-security.kubernetes.io/enforce: restricted
