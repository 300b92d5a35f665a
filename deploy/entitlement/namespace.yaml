apiVersion: v1
kind: Namespace
metadata:
  name: quintet-entitlement
  labels:
    pod-security.kubernetes.io/enforce: restricted
