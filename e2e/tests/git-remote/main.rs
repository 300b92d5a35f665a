//! The `git-remote` library against real servers: Git's own, OpenSSH's and Gitea.
//!
//! Names under `.invalid` lead to loopback through a `ForwardProxy`.

#![cfg(test)]

mod capabilities;
mod fetching;
mod filters;
mod fixture;
mod gitea;
mod github_app;
mod host_keys;
mod http;
mod limits;
mod listing;
mod proxied;
mod proxies;
mod redirects;
mod signatures;
mod ssh;
mod tls;
