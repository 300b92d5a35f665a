apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: OPERATOR
  namespace: NAMESPACE
  labels:
    app.kubernetes.io/name: OPERATOR
spec:
  maxUnavailable: 1
  # A broken operator must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: OPERATOR
