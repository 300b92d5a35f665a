apiVersion: v1
kind: Namespace
metadata:
  name: quintet-jaeger
  labels:
    pod-security.kubernetes.io/enforce: restricted
