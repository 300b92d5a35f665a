# Runs where gitops-reverser did, so that an Ingress there can be pointed at this operator's Service.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gitops-reverser
resources:
  - ../../gitreceiver
components:
  - ../../components/existing-namespace
