# For a second installation. List it under `transformers`, which run after `namespace` has been set.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - names.yaml
