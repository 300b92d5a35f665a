apiVersion: v1
kind: Namespace
metadata:
  name: quintet-jaeger
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # Users keep Secrets here, so no removal takes the namespace: not kubectl's, which selects by this
    # label, nor that of Helm, Flux or Argo CD.
    quintet.dev/keep: "true"
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
