# Runs where OpenShift's cluster-capi-operator does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: openshift-cluster-api
resources:
  - ../../capi-kubeconfig/openshift
components:
  - ../../components/existing-namespace
