apiVersion: v1
kind: Service
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
spec:
  selector:
    app.kubernetes.io/name: fleet-gitops-operator
  ports:
    - name: metrics
      port: 8081
      targetPort: metrics
---
# The one to expose to Git hosts, behind an Ingress or Gateway that terminates TLS.
apiVersion: v1
kind: Service
metadata:
  name: fleet-gitops-operator-webhook
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
spec:
  selector:
    app.kubernetes.io/name: fleet-gitops-operator
  ports:
    - name: webhook
      port: 80
      targetPort: webhook
