apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: gitreceiver-operator
  namespace: quintet-gitreceiver
  labels:
    app.kubernetes.io/name: gitreceiver-operator
spec:
  parentRefs:
    - name: gateway
      sectionName: https
  hostnames: [gitreceiver.example.com]
  rules:
    - matches:
        - path:
            type: PathPrefix
            value: /git-push
      backendRefs:
        - name: gitreceiver-operator-receiver
          port: 80
