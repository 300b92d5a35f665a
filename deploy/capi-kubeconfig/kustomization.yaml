# Plain Kubernetes. The base has a folder of its own because kustomize refuses
# an overlay that lies inside its base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - base
