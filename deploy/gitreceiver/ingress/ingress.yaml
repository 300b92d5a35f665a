apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gitreceiver-operator
  namespace: quintet-gitreceiver
  labels:
    app.kubernetes.io/name: gitreceiver-operator
spec:
  # Some Git hosts send the token itself.
  tls:
    - hosts: [gitreceiver.example.com]
      secretName: gitreceiver-operator-tls
  rules:
    - host: gitreceiver.example.com
      http:
        paths:
          - path: /git-push
            pathType: Prefix
            backend:
              service:
                name: gitreceiver-operator-receiver
                port:
                  number: 80
