# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imagescans.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: ImageScan
    plural: imagescans
    singular: imagescan
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A container image whose tags Fleet's controller follows.
        properties:
          spec:
            description: A container image whose tags Fleet's controller follows.
            properties:
              gitrepoName:
                description: The GitRepo that asked for it.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What Fleet's controller found.
            nullable: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: ImageScan
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
