apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: OPERATOR
  namespace: NAMESPACE
  labels:
    app.kubernetes.io/name: OPERATOR
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: OPERATOR
  jobLabel: app.kubernetes.io/name
  endpoints:
    - port: metrics
      # A series about an object keeps that object's namespace.
      honorLabels: true
