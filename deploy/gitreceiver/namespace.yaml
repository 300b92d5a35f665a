apiVersion: v1
kind: Namespace
metadata:
  name: quintet-gitreceiver
  labels:
    pod-security.kubernetes.io/enforce: restricted
