apiVersion: v1
kind: Service
metadata:
  name: capi-kubeconfig-operator
  namespace: quintet-capi-kubeconfig
  labels:
    app.kubernetes.io/name: capi-kubeconfig-operator
spec:
  selector:
    app.kubernetes.io/name: capi-kubeconfig-operator
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
