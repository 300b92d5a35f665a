//! Keeps Cluster API's kubeconfig for its own cluster fresh.
