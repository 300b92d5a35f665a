apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: OPERATOR
  namespace: NAMESPACE
  labels:
    app.kubernetes.io/name: OPERATOR
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: OPERATOR
  # Egress stays open: no selector names the API server, or your Git hosts, on every cluster.
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              metrics: enabled
      ports:
        - port: metrics
    # Only the two Git operators have a port by either name.
    - ports:
        - port: receiver
        - port: webhook
