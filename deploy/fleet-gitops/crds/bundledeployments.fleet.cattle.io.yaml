# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundledeployments.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: BundleDeployment
    plural: bundledeployments
    singular: bundledeployment
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One Bundle on one cluster.
        properties:
          spec:
            description: One Bundle on one cluster.
            properties:
              deploymentID:
                description: The version that the cluster should have.
                nullable: true
                type: string
              stagedDeploymentID:
                description: The version that is next.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What a cluster's agent says of a deployment.
            nullable: true
            properties:
              appliedDeploymentID:
                description: The version that the cluster has.
                nullable: true
                type: string
              conditions:
                description: "`Deployed`, `Installed`, `Monitored` and others."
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
              incompleteState:
                description: Whether the two lists of troubled resources were cut short.
                type: boolean
              modifiedStatus:
                description: Resources that differ from the Bundle.
                items:
                  description: A resource that differs from the Bundle.
                  properties:
                    apiVersion:
                      description: Its group and version.
                      nullable: true
                      type: string
                    delete:
                      description: The Bundle no longer has it.
                      type: boolean
                    exist:
                      description: "With `missing`: it exists, but belongs to something else."
                      type: boolean
                    kind:
                      description: Its kind.
                      nullable: true
                      type: string
                    missing:
                      description: The deployment does not have it.
                      type: boolean
                    name:
                      description: Its name.
                      nullable: true
                      type: string
                    namespace:
                      description: Its namespace.
                      nullable: true
                      type: string
                    patch:
                      description: The difference.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              nonModified:
                description: Whether every resource is as the Bundle has it.
                type: boolean
              nonReadyStatus:
                description: Resources that are not ready.
                items:
                  description: A resource that is not ready.
                  properties:
                    apiVersion:
                      description: Its group and version.
                      nullable: true
                      type: string
                    kind:
                      description: Its kind.
                      nullable: true
                      type: string
                    name:
                      description: Its name.
                      nullable: true
                      type: string
                    namespace:
                      description: Its namespace.
                      nullable: true
                      type: string
                    summary:
                      default: {}
                      description: Why it is not ready.
                      properties:
                        error:
                          description: It has failed.
                          type: boolean
                        message:
                          description: What it says.
                          items:
                            type: string
                          type: array
                        state:
                          description: Its state, such as `updating`.
                          type: string
                        transitioning:
                          description: It is still changing.
                          type: boolean
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    uid:
                      description: Its UID.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              ready:
                description: Whether every resource is ready.
                type: boolean
              resourceCounts:
                description: Resources by state.
                nullable: true
                properties:
                  desiredReady:
                    default: 0
                    description: All resources.
                    format: int64
                    type: integer
                  missing:
                    default: 0
                    description: In the Bundle, but not on the cluster.
                    format: int64
                    type: integer
                  modified:
                    default: 0
                    description: Changed on the cluster.
                    format: int64
                    type: integer
                  notReady:
                    default: 0
                    description: Not ready.
                    format: int64
                    type: integer
                  orphaned:
                    default: 0
                    description: On the cluster, but no longer in the Bundle.
                    format: int64
                    type: integer
                  ready:
                    default: 0
                    description: Ready.
                    format: int64
                    type: integer
                  unknown:
                    default: 0
                    description: Not reported.
                    format: int64
                    type: integer
                  waitApplied:
                    default: 0
                    description: Not applied yet.
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              resources:
                description: Every resource.
                items:
                  description: Names a resource on a cluster.
                  properties:
                    apiVersion:
                      description: Its group and version.
                      nullable: true
                      type: string
                    kind:
                      description: Its kind.
                      nullable: true
                      type: string
                    name:
                      description: Its name.
                      nullable: true
                      type: string
                    namespace:
                      description: Its namespace.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: BundleDeployment
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
