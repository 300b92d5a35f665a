# Ironic uses the host's network, so its namespace must allow privileged pods:
#   kubectl create namespace metal3
#   kubectl label namespace metal3 pod-security.kubernetes.io/enforce=privileged
apiVersion: ironic.metal3.io/v1alpha1
kind: Ironic
metadata:
  name: ironic
  namespace: metal3
spec: {}
