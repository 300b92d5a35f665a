# Sends traces to deploy/jaeger. Patch the endpoint to use a collector of your own.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: .*-operator.*}
    path: deployment.yaml
