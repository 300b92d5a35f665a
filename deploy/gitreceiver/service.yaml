apiVersion: v1
kind: Service
metadata:
  name: gitreceiver-operator
  namespace: quintet-gitreceiver
  labels:
    app.kubernetes.io/name: gitreceiver-operator
spec:
  selector:
    app.kubernetes.io/name: gitreceiver-operator
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
# The one to expose to Git hosts, behind an Ingress or Gateway that terminates TLS.
apiVersion: v1
kind: Service
metadata:
  name: gitreceiver-operator-receiver
  namespace: quintet-gitreceiver
  labels:
    app.kubernetes.io/name: gitreceiver-operator
spec:
  selector:
    app.kubernetes.io/name: gitreceiver-operator
  ports:
    - name: receiver
      port: 80
      targetPort: receiver
