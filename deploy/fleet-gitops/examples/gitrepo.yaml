# Fleet creates this namespace. Without Fleet: kubectl create namespace fleet-local
apiVersion: fleet.cattle.io/v1alpha1
kind: GitRepo
metadata:
  name: sample
  namespace: fleet-local
spec:
  # Put your repository here. `cargo xtask dev` puts its own.
  repo: http://127.0.0.1:3000/team/sample.git
  branch: main
