apiVersion: v1
kind: Service
metadata:
  name: ironic-operator
  namespace: quintet-ironic
  labels:
    app.kubernetes.io/name: ironic-operator
spec:
  selector:
    app.kubernetes.io/name: ironic-operator
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
