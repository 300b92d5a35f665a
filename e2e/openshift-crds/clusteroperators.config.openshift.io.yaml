# A stand-in for OpenShift's CRD, for tests. It makes any cluster look like OpenShift.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusteroperators.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: ClusterOperator
    plural: clusteroperators
    shortNames:
    - co
    singular: clusteroperator
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: The health of one OpenShift component.
        properties:
          spec:
            description: The health of one OpenShift component.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: Shared by all controllers of the component.
            nullable: true
            properties:
              conditions:
                description: The component's state.
                items:
                  description: >-
                    Unlike the standard condition, this has no `observedGeneration` and needs no
                    reason.
                  properties:
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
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
                      description: The aspect that is reported.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              relatedObjects:
                description: What to collect when debugging the component.
                items:
                  description: One object, or all objects of a resource.
                  properties:
                    group:
                      description: Empty for the core group.
                      type: string
                    name:
                      description: Empty for all objects.
                      type: string
                    namespace:
                      description: Absent for a cluster-scoped resource.
                      type: string
                    resource:
                      description: The resource's name in the API.
                      type: string
                  required:
                  - group
                  - name
                  - resource
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              versions:
                description: The versions of the operator and of what it runs.
                items:
                  description: The version of one part of the component.
                  properties:
                    name:
                      description: "`operator` stands for the operator itself."
                      type: string
                    version:
                      description: The release that is running.
                      type: string
                  required:
                  - name
                  - version
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: ClusterOperator
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
