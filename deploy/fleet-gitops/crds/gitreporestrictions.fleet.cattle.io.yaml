# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitreporestrictions.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    kind: GitRepoRestriction
    plural: gitreporestrictions
    singular: gitreporestriction
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Defaults and limits for the GitRepos of its namespace. An empty list allows
          everything.
        properties:
          allowedClientSecretNames:
            description: The allowed values of `clientSecretName`.
            items:
              type: string
            nullable: true
            type: array
          allowedRepoPatterns:
            description: Regular expressions, one of which must match some part of `repo`.
            items:
              type: string
            nullable: true
            type: array
          allowedServiceAccounts:
            description: The allowed values of `serviceAccount`.
            items:
              type: string
            nullable: true
            type: array
          allowedTargetNamespaceSelector:
            description: Labels that Fleet's agent demands of `targetNamespace`, which must then be set.
            nullable: true
            properties:
              matchExpressions:
                description: Further requirements, all of which must hold.
                items:
                  description: A requirement on one label.
                  properties:
                    key:
                      description: The label.
                      type: string
                    operator:
                      description: "`In`, `NotIn`, `Exists` or `DoesNotExist`."
                      type: string
                    values:
                      description: The values for `In` and `NotIn`.
                      items:
                        type: string
                      type: array
                  required:
                  - key
                  - operator
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              matchLabels:
                additionalProperties:
                  type: string
                description: Labels that must have exactly these values.
                type: object
            type: object
            x-kubernetes-preserve-unknown-fields: true
          allowedTargetNamespaces:
            description: The allowed values of `targetNamespace`, which must then be set.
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
        title: GitRepoRestriction
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
