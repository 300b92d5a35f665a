# Has a Git operator serve webhooks over TLS on port 443, with the certificate in the Secret webhook-tls.
# List it after `ingress` or `http-route`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment, name: (gitreceiver|fleet-gitops)-operator}
    path: deployment.yaml
  - target: {kind: Deployment, name: (gitreceiver|fleet-gitops)-operator}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook-cert-dir=/etc/webhook-tls}
  - target: {kind: Service, name: .*-operator-(receiver|webhook)}
    patch: |-
      - {op: replace, path: /spec/ports/0/port, value: 443}
      - {op: add, path: /spec/ports/0/appProtocol, value: https}
  - target: {kind: Ingress}
    patch: |-
      - {op: replace, path: /spec/rules/0/http/paths/0/backend/service/port/number, value: 443}
  - target: {kind: HTTPRoute}
    patch: |-
      - {op: replace, path: /spec/rules/0/backendRefs/0/port, value: 443}
