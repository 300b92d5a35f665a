# Generated from the Rust types by `cargo xtask gen-crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitrepos.fleet.cattle.io
spec:
  group: fleet.cattle.io
  names:
    categories:
    - fleet
    kind: GitRepo
    plural: gitrepos
    singular: gitrepo
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.repo
      name: Repo
      type: string
    - jsonPath: .status.commit
      name: Commit
      type: string
    - jsonPath: .status.gitJobStatus
      name: Job
      type: string
    - jsonPath: .status.display.readyBundleDeployments
      name: BundleDeployments-Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Git repository whose contents become Bundles.
        properties:
          spec:
            description: A Git repository whose contents become Bundles.
            properties:
              branch:
                description: The branch to follow. Defaults to `master`.
                nullable: true
                type: string
              bundles:
                description: The exact Bundles to build, in place of a search.
                items:
                  description: One directory that is a Bundle.
                  properties:
                    base:
                      description: The directory.
                      nullable: true
                      type: string
                    options:
                      description: The file, relative to `base`, that stands for its `fleet.yaml`.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              caBundle:
                description: PEM certificates to trust beside the system's.
                format: byte
                nullable: true
                type: string
              clientSecretName:
                description: A Secret with Git credentials. Defaults to `gitcredential`, if that exists.
                nullable: true
                type: string
              correctDrift:
                description: Whether and how changes made on a cluster are undone.
                nullable: true
                properties:
                  enabled:
                    description: Undoes them.
                    type: boolean
                  force:
                    description: Replaces resources rather than patching them.
                    type: boolean
                  keepFailHistory:
                    description: Keeps failed rollbacks in Helm's history.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              deleteNamespace:
                description: >-
                  Deletes `targetNamespace` when the GitRepo is deleted, if that Namespace
                  consents.
                type: boolean
              disablePolling:
                description: Looks for a commit only after a webhook delivery or an edit.
                type: boolean
              forceSyncGeneration:
                description: Changing this builds and deploys the current commit again.
                format: int64
                type: integer
              helmRepoURLRegex:
                description: Helm credentials go only to repositories that match this expression.
                nullable: true
                type: string
              helmSecretName:
                description: A Secret with credentials for Helm repositories.
                nullable: true
                type: string
              helmSecretNameForPaths:
                description: A Secret with Helm credentials for each path. It wins over `helmSecretName`.
                nullable: true
                type: string
              imageScanCommit:
                description: How that scanner writes its commits.
                nullable: true
                properties:
                  authorEmail:
                    description: Their author's address.
                    nullable: true
                    type: string
                  authorName:
                    description: Their author's name.
                    nullable: true
                    type: string
                  messageTemplate:
                    description: A Go template for their message.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              imageScanInterval:
                description: How often Fleet's image scanner writes new tags back to the repository.
                nullable: true
                type: string
              insecureSkipTLSVerify:
                description: Accepts any TLS certificate from the Git host and from chart hosts.
                type: boolean
              keepResources:
                description: Leaves deployed resources in place when the GitRepo is deleted.
                type: boolean
              ociRegistrySecret:
                description: A Secret that names an OCI registry to store Bundle contents in.
                nullable: true
                type: string
              paths:
                description: Directories to search for Bundles. Defaults to the repository's root.
                items:
                  type: string
                nullable: true
                type: array
              paused:
                description: Bundles are still built, but not rolled out.
                type: boolean
              pollingInterval:
                description: The time between lookups, such as `1m30s`. Defaults to 15 seconds.
                nullable: true
                type: string
              repo:
                description: The repository's HTTP, HTTPS or SSH address.
                minLength: 1
                type: string
              revision:
                description: A tag to follow, or a full commit hash to stay on. It wins over `branch`.
                nullable: true
                type: string
              serviceAccount:
                description: The ServiceAccount that deploys on each cluster.
                nullable: true
                type: string
              targetNamespace:
                description: The namespace that everything is deployed into.
                nullable: true
                type: string
              targets:
                description: The clusters to deploy to. Defaults to the cluster group `default`.
                items:
                  description: A set of clusters.
                  properties:
                    clusterGroup:
                      description: One cluster group.
                      nullable: true
                      type: string
                    clusterGroupSelector:
                      description: Cluster groups by label.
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
                    clusterName:
                      description: One cluster.
                      nullable: true
                      type: string
                    clusterSelector:
                      description: Clusters by label.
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
                    name:
                      description: A name for this entry.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              webhookSecret:
                description: A Secret that verifies webhook deliveries for this repository.
                nullable: true
                type: string
            required:
            - repo
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: How far following the repository has come.
            nullable: true
            properties:
              commit:
                description: The commit of the latest build.
                type: string
              conditions:
                description: "`Accepted`, `GitPolling`, `Reconciling`, `Stalled`, `BundlesStored`, `CommitStatus` and `Ready`."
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
                type: array
              desiredReadyClusters:
                description: Clusters that are deployed to.
                format: int64
                nullable: true
                type: integer
              display:
                description: A digest for tables and dashboards.
                properties:
                  error:
                    description: Whether there is a message.
                    type: boolean
                  message:
                    description: The worst deployment's message.
                    type: string
                  readyBundleDeployments:
                    description: Ready deployments out of all, such as `2/3`.
                    type: string
                  state:
                    description: >-
                      The worst deployment's state, or `GitUpdating` until the latest build has
                      succeeded.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              gitJobStatus:
                description: "The latest build's outcome: `Current`, `InProgress`, `Failed` or `Terminating`."
                type: string
              lastPollingTriggered:
                description: >-
                  When the repository was polled. While nothing changes it is refreshed every 11
                  to 21 minutes.
                format: date-time
                nullable: true
                type: string
              lastWebhookTime:
                description: When a webhook last announced a commit.
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the latest build.
                format: int64
                nullable: true
                type: integer
              perClusterResourceCounts:
                additionalProperties:
                  description: Resources by state.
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
                description: Resources by state, for each cluster.
                type: object
              pollingCommit:
                description: The commit that the latest successful lookup found.
                type: string
              readyClusters:
                description: Clusters on which every deployment is ready.
                format: int64
                nullable: true
                type: integer
              resourceCounts:
                description: Resources by state, over all clusters.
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
                description: Each deployed resource, as far as the size of an object allows.
                items:
                  description: One resource, over all the clusters that have it.
                  properties:
                    apiVersion:
                      description: Its group and version.
                      nullable: true
                      type: string
                    id:
                      description: Its namespace and name, such as `shop/web`.
                      nullable: true
                      type: string
                    incompleteState:
                      description: Whether some cluster reported only part of its state.
                      type: boolean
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
                    perClusterState:
                      additionalProperties:
                        items:
                          type: string
                        type: array
                      description: Cluster ids by state.
                      nullable: true
                      type: object
                    state:
                      description: Its state on the first cluster where it is not ready, or `Ready`.
                      type: string
                    type:
                      description: Its group and kind, such as `apps.deployment`.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              summary:
                description: Deployments by state.
                nullable: true
                properties:
                  desiredReady:
                    default: 0
                    description: All deployments.
                    format: int64
                    type: integer
                  errApplied:
                    description: Failed to apply.
                    format: int64
                    type: integer
                  modified:
                    description: Changed on the cluster.
                    format: int64
                    type: integer
                  nonReadyResources:
                    description: The first ten deployments that are not ready.
                    items:
                      description: A deployment that is not ready.
                      properties:
                        bundleState:
                          description: Its state.
                          nullable: true
                          type: string
                        message:
                          description: What the agent says.
                          nullable: true
                          type: string
                        modifiedStatus:
                          description: Its resources that differ from the Bundle.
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
                        name:
                          description: Its name, which is its Bundle's.
                          nullable: true
                          type: string
                        nonReadyStatus:
                          description: Its resources that are not ready.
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
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  notReady:
                    description: Applied, with resources that are not ready.
                    format: int64
                    type: integer
                  outOfSync:
                    description: With a newer version staged.
                    format: int64
                    type: integer
                  ready:
                    default: 0
                    description: Applied, unmodified and ready.
                    format: int64
                    type: integer
                  waitApplied:
                    description: Not applied yet.
                    format: int64
                    type: integer
                type: object
                x-kubernetes-preserve-unknown-fields: true
              updateGeneration:
                description: The `forceSyncGeneration` of the latest build.
                format: int64
                type: integer
              webhookCommit:
                description: >-
                  The commit that a webhook announced. It prompts a lookup, and is never deployed
                  on trust.
                type: string
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: GitRepo
        type: object
        x-kubernetes-preserve-unknown-fields: true
    served: true
    storage: true
    subresources:
      status: {}
