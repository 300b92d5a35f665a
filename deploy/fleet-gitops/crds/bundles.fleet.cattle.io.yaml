# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundles.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Bundle
    plural: bundles
    singular: bundle
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The files and deployment options of one directory.
        properties:
          spec:
            description: The files and deployment options of one directory.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What Fleet's controller says of a Bundle.
            nullable: true
            properties:
              conditions:
                description: "`Ready` and others."
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed, for writers that record it.
                      type: string
                    lastUpdateTime:
                      description: When the status or the message last changed.
                      type: string
                    message:
                      description: The cause, for a person.
                      type: string
                    reason:
                      description: The cause, in one word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: The aspect.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Bundle
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
