# This folder is also the Helm chart. Its templates read the manifests that kustomize reads.
apiVersion: v2
name: quintet
description: Five small Kubernetes operators, each with a switch of its own
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"
