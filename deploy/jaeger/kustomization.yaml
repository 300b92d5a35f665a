# A Jaeger to try traces with. It keeps them for three days, or until it restarts, and asks nobody for a password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: quintet-jaeger
resources:
  - namespace.yaml
  - deployment.yaml
  - service.yaml
configMapGenerator:
  - name: jaeger
    files: [config.yaml]
