# Exposes the webhook. Patch in your host, in both places.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ingress.yaml
