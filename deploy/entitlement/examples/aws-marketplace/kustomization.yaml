# Switches the operator to AWS Marketplace. Copy this folder, fill in the capitals, and
# list it under `components:` beside deploy/entitlement. The key comes from:
#   kubectl -n quintet-entitlement create configmap aws-public-key --from-file=key.pem
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ServiceAccount, name: entitlement-operator}
    patch: |-
      - op: add
        path: /metadata/annotations
        value:
          eks.amazonaws.com/role-arn: arn:aws:iam::ACCOUNT:role/ROLE
  - target: {kind: Deployment, name: entitlement-operator}
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --aws-product-code=PRODUCT_CODE
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --aws-public-key-file=/etc/entitlement/key.pem
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: MARKETPLACE_TYPE, value: aws}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts
        value: [{name: key, mountPath: /etc/entitlement, readOnly: true}]
      - op: add
        path: /spec/template/spec/volumes
        value: [{name: key, configMap: {name: aws-public-key}}]
