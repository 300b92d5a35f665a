# Exposes the webhook. Patch in your host, and your Gateway's HTTPS listener.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - route.yaml
