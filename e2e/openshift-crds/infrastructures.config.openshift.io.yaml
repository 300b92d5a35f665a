# A stand-in for OpenShift's CRD, for tests. It makes any cluster look like OpenShift.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: infrastructures.config.openshift.io
spec:
  group: config.openshift.io
  names:
    kind: Infrastructure
    plural: infrastructures
    singular: infrastructure
  scope: Cluster
  versions:
  - name: v1
    schema:
      openAPIV3Schema:
        description: Cluster-wide facts about the platform. The only instance is named `cluster`.
        properties:
          spec:
            description: Cluster-wide facts about the platform. The only instance is named `cluster`.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: What the installer found.
            nullable: true
            properties:
              infrastructureName:
                description: The cluster's name in Cluster API.
                nullable: true
                type: string
              platformStatus:
                description: No kubeconfig is published while this is absent.
                nullable: true
                properties:
                  type:
                    description: For example `AWS` or `BareMetal`.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Infrastructure
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
