# Shares the Lease of Fleet's gitjob, so that only one of the two ever works, and reads Fleet's settings.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cattle-fleet-system
resources:
  - ../../fleet-gitops
components:
  - ../../components/existing-namespace
patches:
  # Fleet's Services select these labels, so existing webhooks and scrapes arrive here.
  - target: {kind: Deployment}
    patch: |-
      - op: add
        path: /spec/template/metadata/labels/app
        value: gitjob
      - op: add
        path: /spec/template/metadata/labels/fleet.cattle.io~1shard-default
        value: "true"
