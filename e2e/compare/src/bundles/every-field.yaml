# Every field that fleet.yaml can set, and one that it cannot.
name: chosen.name
labels: {team: b, tier: "1"}
annotations: {note: "é <&>"}
unknown: [1]
defaultNamespace: one
namespace: two
createNamespace: false
namespaceLabels: {a: b, empty: null}
namespaceAnnotations: {a: b}
allowedTargetNamespaceSelector: {}
serviceAccount: deployer
forceSyncGeneration: 9
paused: yes
keepResources: on
deleteNamespace: y
deleteCRDResources: true
correctDrift: {enabled: true, force: true, keepFailHistory: true}
kustomize: {dir: base}
yaml: {overlays: [a, null]}
ignore: {conditions: [{type: Active, status: "False"}, {}]}
downstreamResources: [{kind: Secret, name: a}]
overwrites: [{kind: Secret, name: a, namespace: b}]
diff:
  comparePatches:
    - apiVersion: v1
      kind: Service
      name: a
      namespace: b
      jsonPointers: [/spec]
      operations: [{op: replace, path: /a, value: b}, null]
rolloutStrategy:
  maxUnavailable: 15%
  maxUnavailablePartitions: 0
  autoPartitionSize: 010
  autoPartitionThreshold: 0
  maxNew: 2.0
  partitions:
    - {name: a, maxUnavailable: 1, clusterName: b, clusterGroup: c, clusterSelector: {}, clusterGroupSelector: {matchLabels: {}}}
dependsOn:
  - {name: a, acceptedStates: [Ready, Modified]}
  - selector:
      matchExpressions: [{key: a, operator: In, values: [b]}, {key: b}]
helm: &helm
  chart: .
  releaseName: a
  version: "1"
  timeoutSeconds: 0x10
  maxHistory: 1e1
  values: {a: 1}
  templateValues: {a: "${ .ClusterName }"}
  valuesFrom:
    - configMapKeyRef: {name: a, namespace: b, key: c}
    - secretKeyRef: {key: c}
  force: true
  takeOwnership: true
  waitForJobs: true
  atomic: true
  disablePreProcess: true
  disableDNS: true
  skipSchemaValidation: true
  disableDependencyUpdate: true
targetCustomizationMode: AllMatches
targetRestrictions: [{name: a, clusterName: b}]
targets:
  - {clusterName: a, doNotDeploy: true, namespaceLabels: {a: b}, forceSyncGeneration: 1}
targetCustomizations:
  - name: 12
    clusterName: 1.50
    clusterGroup: no
    clusterSelector: {matchLabels: {a: yes, b: 1000000.0, c: 010, d: 100000.5}}
    clusterGroupSelector: {matchExpressions: [{key: 1, operator: In, values: [2]}]}
    namespaceLabels: {a: 1}
    namespaceAnnotations: {a: off}
    DefaultNamespace: cased
    helm: {<<: *helm, releaseName: b}
  - helm: {values: {}}
  - null
