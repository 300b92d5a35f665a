# The input of --token-source=secret: Kubernetes fills it with a token for the account.
# The default, --token-source=request, needs no such Secret.
apiVersion: v1
kind: Secret
metadata:
  name: cluster-capi-operator-secret
  namespace: quintet-capi-kubeconfig
  annotations:
    kubernetes.io/service-account.name: capi-kubeconfig
type: kubernetes.io/service-account-token
