apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: fleet-gitops-operator
  namespace: quintet-fleet-gitops
  labels:
    app.kubernetes.io/name: fleet-gitops-operator
spec:
  # Some Git hosts send the token itself.
  tls:
    - hosts: [fleet-gitops.example.com]
      secretName: fleet-gitops-operator-tls
  rules:
    - host: fleet-gitops.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: fleet-gitops-operator-webhook
                port:
                  number: 80
