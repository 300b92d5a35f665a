//! The `git-remote` library against real servers: Git's own, OpenSSH's and Gitea.
//!
//! Names under `.test` lead to loopback through the proxy in `forward_proxy`.

#![cfg(test)]

mod fetching;
mod fixture;
mod forward_proxy;
mod gitea;
mod github_app;
mod host_keys;
mod http;
mod limits;
mod listing;
mod proxies;
mod redirects;
mod ssh;
mod tls;
