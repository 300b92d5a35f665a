# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitreceivers.configbutler.ai
spec:
  group: configbutler.ai
  names:
    kind: GitReceiver
    plural: gitreceivers
    singular: gitreceiver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: Type
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.webhookPath
      name: Path
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha3
    schema:
      openAPIV3Schema:
        description: >-
          An endpoint for a Git host's push webhook. A push wakes the Flux
          GitRepositories, Fleet GitRepos and Argo CD Applications that follow it.
        properties:
          spec:
            description: Which Git host calls, and the secret that it shares with the cluster.
            properties:
              secretRef:
                description: |-
                  The Secret, in this namespace, that holds the webhook's secret under the key `token`.
                  Changing the token moves `status.webhookPath`. While the Secret also has `previous-token`,
                  that token and its path work too.
                properties:
                  name:
                    description: The Secret's name.
                    type: string
                required:
                - name
                type: object
                x-kubernetes-validations:
                - message: spec.secretRef.name must not be empty
                  rule: self.name != ''
              type:
                description: The Git host, which decides how deliveries are authenticated and read.
                enum:
                - github
                - gitlab
                - gitea
                - generic-hmac
                - gogs
                - bitbucket
                - bitbucket-server
                - azure-devops
                type: string
            required:
            - secretRef
            - type
            type: object
          status:
            description: Where the receiver is served, and whether it works.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                nullable: true
                type: integer
              webhookPath:
                description: |-
                  The path to give the Git host, after the listener's address. It is a secret, and absent
                  while there is no token.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: GitReceiver
        type: object
    served: true
    storage: true
    subresources:
      status: {}
