# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: Policy
    plural: policies
    singular: policy
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Defaults and limits for the Fleet objects of its namespace. An empty list
          allows everything.
        properties:
          allowNamespaceCreation:
            description: Lets Fleet's agent create namespaces although `requireServiceAccount` is set.
            nullable: true
            type: boolean
          allowedServiceAccounts:
            description: The allowed values of `serviceAccount`.
            items:
              type: string
            nullable: true
            type: array
          gitRepo:
            description: What applies to GitRepos alone.
            properties:
              allowedClientSecretNames:
                description: The allowed values of `clientSecretName`.
                items:
                  type: string
                nullable: true
                type: array
              allowedRepoPatterns:
                description: Regular expressions, one of which must match the whole of `repo`.
                items:
                  type: string
                nullable: true
                type: array
              defaultClientSecretName:
                description: Fills an empty `clientSecretName`.
                nullable: true
                type: string
              defaultServiceAccount:
                description: Fills an empty `serviceAccount`.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          helmOp:
            description: What applies to `HelmOp` objects alone. Fleet enforces it.
            nullable: true
            properties:
              allowedChartPatterns:
                description: Regular expressions for `helm.chart`.
                items:
                  type: string
                nullable: true
                type: array
              allowedHelmRepoPatterns:
                description: Regular expressions for `helm.repo`.
                items:
                  type: string
                nullable: true
                type: array
              allowedHelmSecretNames:
                description: The allowed values of `helmSecretName`.
                items:
                  type: string
                nullable: true
                type: array
              defaultHelmSecretName:
                description: Fills an empty `helmSecretName`.
                nullable: true
                type: string
              defaultServiceAccount:
                description: Fills an empty `serviceAccount`.
                nullable: true
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
          requireServiceAccount:
            description: Refuses an empty `serviceAccount`.
            type: boolean
        title: Policy
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
