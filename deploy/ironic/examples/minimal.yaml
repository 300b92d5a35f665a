# Ironic uses the host's network, so its namespace must allow privileged pods.
apiVersion: v1
kind: Namespace
metadata:
  name: metal3
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: ironic.metal3.io/v1alpha1
kind: Ironic
metadata:
  name: ironic
  namespace: metal3
spec: {}
