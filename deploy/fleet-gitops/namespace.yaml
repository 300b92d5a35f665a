apiVersion: v1
kind: Namespace
metadata:
  name: quintet-fleet-gitops
  labels:
    pod-security.kubernetes.io/enforce: restricted
