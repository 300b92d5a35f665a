# Keeps the Secret where flux-operator keeps it, and where its FluxReport reads it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
resources:
  - ../../entitlement
components:
  - ../../components/existing-namespace
