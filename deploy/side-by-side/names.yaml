# Appends the Deployment's namespace to each cluster-wide name. An index past the last part appends.
apiVersion: builtin
kind: ReplacementTransformer
metadata:
  name: side-by-side
replacements:
  - source: {kind: Deployment, fieldPath: metadata.namespace}
    targets:
      - select: {kind: ClusterRole}
        fieldPaths: [metadata.name]
        options: {delimiter: "-", index: 99}
      - select: {kind: ClusterRoleBinding}
        fieldPaths: [metadata.name, roleRef.name]
        options: {delimiter: "-", index: 99}
