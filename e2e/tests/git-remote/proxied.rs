//! Clients that send everything through a proxy.

use e2e::ForwardProxy;
use git_remote::{Client, ProxySettings};

pub fn client_behind(proxy: &ForwardProxy) -> Client {
    client_through(&format!("http://{}", proxy.address), "")
}

pub fn client_through(proxy: &str, ca_bundle: &str) -> Client {
    let settings = ProxySettings {
        http_proxy: proxy.to_owned(),
        https_proxy: proxy.to_owned(),
        ca_bundle: ca_bundle.to_owned(),
        ..ProxySettings::default()
    };
    Client::new(&settings).unwrap()
}
