# The objects that the specs in this folder name. No value is a real key or password.
- apiVersion: v1
  kind: Secret
  metadata:
    name: credentials
    labels: &consent {environment.metal3.io/ironic-standalone-operator: "true"}
  data:
    username: YWRtaW4=
    password: bm90LWEtcmVhbC1wYXNzd29yZA==
    htpasswd: YWRtaW46JDJhJDA0JDJwMUhRcTRyS0R0aDZ1eUszbS4wMHVDQU1VcERDOHpjVFA3QmtpelRqeER0dkZvamZWUDFl
- apiVersion: v1
  kind: Secret
  metadata:
    name: tls
    labels: *consent
  data:
    tls.crt: bm90LWEtY2VydGlmaWNhdGU=
    tls.key: bm90LWEtcHJpdmF0ZS1rZXk=
- apiVersion: v1
  kind: Secret
  metadata:
    name: tls-with-ca
    labels: *consent
  data:
    ca.crt: aXNzdWVy
    tls.crt: bm90LWEtY2VydGlmaWNhdGU=
    tls.key: bm90LWEtcHJpdmF0ZS1rZXk=
- apiVersion: v1
  kind: Secret
  metadata:
    name: ca-secret
    labels: *consent
  data:
    ca.crt: aXNzdWVy
- apiVersion: v1
  kind: ConfigMap
  metadata:
    name: ca
    labels: *consent
  data:
    bundle.pem: first bundle
    other.pem: second bundle
- apiVersion: v1
  kind: Secret
  metadata:
    name: database
  data:
    username: aXJvbmlj
    password: bm90LWEtZGF0YWJhc2UtcGFzc3dvcmQ=
- apiVersion: v1
  kind: Secret
  metadata:
    name: database-tls
  data:
    tls.crt: bm90LWEtY2VydGlmaWNhdGU=
- apiVersion: v1
  kind: Secret
  metadata:
    name: switches
    labels: *consent
  data:
    switch-configs.conf: W3N3aXRjaDpvbmVd
- apiVersion: v1
  kind: Secret
  metadata:
    name: switch-keys
    labels: *consent
  data:
    one.key: bm90LWEtcHJpdmF0ZS1rZXk=
