# A shard below Rancher, with every optional setting on. `cases.rs` describes the format.

sharded: {}
rancher-ca: {spec: {repo: $TLS_URL}}
own-ca-beside-ranchers: {spec: {repo: $TLS_URL, caBundle: $BASE64_CA}}
helm-with-ranchers-ca:
  spec: {helmSecretName: helm, helmRepoURLRegex: "https://.*"}
  objects:
    - {kind: Secret, metadata: {name: helm}, stringData: {username: reader, password: $PASSWORD}}
helm-with-its-own-ca:
  spec: {helmSecretName: helm}
  objects: [{kind: Secret, metadata: {name: helm}, stringData: {cacerts: $CA}}]
unchecked-host-key:
  spec: {repo: $SSH_URL, clientSecretName: key}
  objects:
    - kind: Secret
      metadata: {name: key}
      type: kubernetes.io/ssh-auth
      stringData: {ssh-privatekey: $SSH_KEY}
sharded-new-commit: {spec: {branch: moving, pollingInterval: 2s}, then: push}
