apiVersion: v1
kind: Service
metadata:
  name: entitlement-operator
  namespace: quintet-entitlement
  labels:
    app.kubernetes.io/name: entitlement-operator
spec:
  selector:
    app.kubernetes.io/name: entitlement-operator
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
