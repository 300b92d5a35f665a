# An installation with default settings. `cases.rs` describes the format.

# Which commit
minimal: {}
default-branch: {spec: {branch: null}}
branch-with-a-slash: {spec: {branch: release/v1}}
annotated-tag: {spec: {branch: null, revision: annotated}}
lightweight-tag: {spec: {branch: null, revision: light}}
commit: {spec: {branch: null, revision: $COMMIT}}
branch-and-revision: {spec: {branch: release/v1, revision: annotated}}
polling-off: {spec: {disablePolling: true}}
missing-branch: {spec: {branch: gone}, job: none}
missing-tag: {spec: {branch: null, revision: gone}, job: none}
invalid-branch: {spec: {branch: a..b}, job: none}

# The Job's arguments and names
paths: {spec: {paths: [apps/*, /infra, "with space"]}}
bundles:
  spec:
    bundles: [{base: a}, {base: "b:c", options: prod.yaml}]
deployment-options:
  spec:
    serviceAccount: deployer
    targetNamespace: apps
    paused: true
    keepResources: true
    deleteNamespace: true
    forceSyncGeneration: 3
drift: {spec: {correctDrift: {enabled: true, force: true, keepFailHistory: true}}}
drift-off: {spec: {correctDrift: {force: true}}}
labels:
  labels:
    team: blue
    example.com/tier: "1"
    fleet.cattle.io/created-by-display-name: someone
    fleet.cattle.io/created-by-user-id: u-1
long-name: {name: a-name-that-is-long-enough-to-be-cut-when-a-suffix-is-added-1}
long-name-cut-at-a-dash: {name: a-name-that-is-long-enough-to-be-cut-and-has-a-dash-just-there}
targets:
  spec:
    targets:
      - {name: ünï, clusterName: one}
      - clusterSelector:
          matchLabels: {zone: b, env: prod}
          matchExpressions: [{key: tier, operator: In, values: [a, b]}, {key: gpu, operator: Exists}]
      - {clusterGroup: edge, clusterGroupSelector: {}}
targets-with-markup: {spec: {targets: [{name: "<a> & b", clusterName: one}]}}
oci-storage: {spec: {ociRegistrySecret: registry}}

# Git credentials
password:
  spec: {repo: $PRIVATE_URL, clientSecretName: login}
  objects:
    - &login
      kind: Secret
      metadata: {name: login}
      type: kubernetes.io/basic-auth
      stringData: {username: reader, password: $PASSWORD}
default-secret:
  spec: {repo: $PRIVATE_URL}
  objects: [{<<: *login, metadata: {name: gitcredential}}]
token-without-a-user:
  spec: {clientSecretName: login}
  objects: [{<<: *login, stringData: {password: $PASSWORD}}]
wrong-password:
  spec: {repo: $PRIVATE_URL, clientSecretName: login}
  objects: [{<<: *login, stringData: {username: reader, password: not-the-password}}]
  job: none
missing-secret: {spec: {clientSecretName: login}, job: none}
secret-of-another-type:
  spec: {clientSecretName: login}
  objects: [{<<: *login, type: Opaque}]
  job: none
ssh:
  spec: {repo: $SSH_URL, clientSecretName: key}
  objects:
    - &key
      kind: Secret
      metadata: {name: key}
      type: kubernetes.io/ssh-auth
      stringData: {ssh-privatekey: $SSH_KEY}
ssh-with-its-own-known-hosts:
  spec: {repo: $SSH_URL, clientSecretName: key}
  objects: [{<<: *key, stringData: {ssh-privatekey: $SSH_KEY, known_hosts: "# Its own\n$KNOWN_HOSTS"}}]
ssh-without-a-key: {spec: {repo: $SSH_URL}, job: none}
ca-bundle: {spec: {repo: $TLS_URL, caBundle: $BASE64_CA}}
skip-tls: {spec: {repo: $TLS_URL, insecureSkipTLSVerify: true}}
unknown-ca: {spec: {repo: $TLS_URL}, job: none}

# Helm credentials
helm:
  spec: {helmSecretName: helm, helmRepoURLRegex: "https://charts\\.example\\.com/.*"}
  objects:
    - &helm
      kind: Secret
      metadata: {name: helm}
      stringData: {username: reader, password: $PASSWORD}
helm-options:
  spec: {helmSecretName: helm}
  objects: [{<<: *helm, stringData: {cacerts: $CA, insecureSkipVerify: "true", basicHTTP: "true"}}]
helm-by-path:
  spec: {helmSecretName: helm, helmSecretNameForPaths: by-path}
  objects:
    - *helm
    - {kind: Secret, metadata: {name: by-path}, stringData: {secrets-path.yaml: "app: {username: a}"}}
missing-helm-secret: {spec: {helmSecretName: helm}, job: none}

# Restrictions
restriction-defaults:
  objects:
    - *login
    - kind: GitRepoRestriction
      metadata: {name: rules}
      defaultServiceAccount: deployer
      defaultClientSecretName: login
      allowedServiceAccounts: [deployer]
      allowedRepoPatterns: ['127\.0\.0\.1:\d+']
forbidden-namespace:
  spec: {targetNamespace: other}
  objects: [{kind: GitRepoRestriction, metadata: {name: rules}, allowedTargetNamespaces: [a, b]}]
  job: none
forbidden-url:
  objects: [{kind: Policy, metadata: {name: rules}, gitRepo: {allowedRepoPatterns: ["127\\.0"]}}]
  job: none
required-account:
  objects: [{kind: Policy, metadata: {name: rules}, requireServiceAccount: true}]
  job: none

# How a Job ends. Upstream finds pods by the Job's name in all namespaces, so each failure has its own.
still-running: {job: runs}
failed: {job: {fails: '{"level":"fatal","fleetErrorMessage":"no resource found"}'}}
failed-with-a-brace: {name: brace, job: {fails: '{"level":"fatal","fleetErrorMessage":"unexpected } in fleet.yaml"}'}}
failed-in-plain-text: {name: text, job: {fails: "exec format error"}}

# What starts a second Job
new-commit: {spec: {branch: moving, pollingInterval: 2s}, then: push}
forced-sync: {then: {edit: {forceSyncGeneration: 1}}}
new-targets: {then: {edit: {targets: [{clusterName: two}]}}}
new-helm-password:
  spec: {helmSecretName: helm}
  objects: [*helm]
  then: {rotate: helm}

# Status, from BundleDeployments
all-ready:
  deployments:
    - &ready
      cluster: a
      status: &ready-status
        appliedDeploymentID: v1
        ready: true
        nonModified: true
        resourceCounts: {desiredReady: 2, ready: 2}
        resources:
          - {apiVersion: apps/v1, kind: Deployment, namespace: apps, name: web}
          - {apiVersion: v1, kind: Namespace, name: apps}
    - {<<: *ready, cluster: b}
modified:
  deployments:
    - *ready
    - &modified
      cluster: b
      status:
        <<: *ready-status
        nonModified: false
        resourceCounts: {desiredReady: 4, modified: 1, missing: 2, orphaned: 1}
        modifiedStatus:
          - {apiVersion: apps/v1, kind: Deployment, namespace: apps, name: web, patch: '{"spec":{"replicas":2}}'}
          - {apiVersion: v1, kind: Service, namespace: apps, name: gone, missing: true}
          - {apiVersion: v1, kind: Service, namespace: apps, name: taken, missing: true, exist: true}
          - {apiVersion: v1, kind: ConfigMap, namespace: apps, name: extra, delete: true}
          - {apiVersion: v1, kind: ConfigMap, namespace: apps, name: fifth, delete: true}
not-ready:
  deployments:
    - &not-ready
      cluster: c
      status:
        <<: *ready-status
        ready: false
        resourceCounts: {desiredReady: 2, notReady: 2}
        conditions: [{type: Monitored, status: "False", message: still waiting}]
        nonReadyStatus:
          - apiVersion: apps/v1
            kind: Deployment
            namespace: apps
            name: web
            summary: {state: updating, transitioning: true, message: [one, two]}
          - {apiVersion: batch/v1, kind: Job, namespace: apps, name: a, summary: {state: error, error: true, message: [bad]}}
          - {apiVersion: v1, kind: Pod, namespace: apps, name: b, summary: {state: pending, error: true, transitioning: true}}
incomplete:
  deployments: [{cluster: a, status: {<<: *ready-status, ready: false, incompleteState: true}}]
every-state:
  deployments:
    - *ready
    - *modified
    - *not-ready
    - {cluster: d, status: {<<: *ready-status, appliedDeploymentID: v0}}
    - {cluster: e, staged: v2, status: *ready-status}
    - &not-applied
      cluster: f
      status:
        <<: *ready-status
        appliedDeploymentID: v0
        conditions: [{type: Deployed, status: "False", message: chart not found}]
more-than-ten-in-trouble:
  deployments:
    [*modified, *modified, *modified, *modified, *modified, *modified, *modified, *modified, *modified, *modified, *not-applied]
bundle-not-ready:
  deployments: [*ready]
  bundle:
    conditions:
      - {type: Ready, status: "False", reason: Error, message: no such cluster group, lastUpdateTime: "2026-01-01T00:00:00Z"}
deleted:
  bundle: {}
  then: delete
