# A receiver wakes the objects of its own namespace, so it goes beside Fleet's GitRepos.
# Without Fleet: kubectl create namespace fleet-local
apiVersion: v1
kind: Secret
metadata:
  name: github-webhook
  namespace: fleet-local
stringData:
  # Before exposing the listener, replace this with the output of `openssl rand -hex 32`.
  token: replace-this-example-token
---
apiVersion: configbutler.ai/v1alpha3
kind: GitReceiver
metadata:
  name: github
  namespace: fleet-local
spec:
  type: github
  secretRef:
    name: github-webhook
