apiVersion: v1
kind: Namespace
metadata:
  name: quintet-ironic
  labels:
    pod-security.kubernetes.io/enforce: restricted
