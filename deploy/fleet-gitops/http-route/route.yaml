apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
spec:
  parentRefs:
    - name: gateway
      sectionName: https
  hostnames: [fleet-gitops.example.com]
  rules:
    - matches:
        - path:
            type: PathPrefix
            value: /
      backendRefs:
        - name: fleet-gitops-operator-webhook
          port: 80
