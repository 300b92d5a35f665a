use std::num::NonZeroUsize;

use build_pool::{Disk, Pool, Ticket};
use fleet_bundle::MemoryTree;
use tokio::net::TcpListener;

use super::*;

pub(super) fn bundler(api_server: Option<Url>) -> Bundler {
    Bundler::new(&ProxySettings::default(), api_server, 1 << 28).unwrap()
}

pub(super) fn ticket() -> Ticket {
    let disk = Disk::open(&std::env::temp_dir(), 1 << 30).unwrap();
    Pool::new(disk, NonZeroUsize::MIN).ticket("")
}

pub(super) async fn build(
    bundler: &Bundler,
    fleet_yaml: &str,
    access: &HelmAccess,
) -> Result<Built, BuildError> {
    let mut tree = MemoryTree::default();
    tree.add_file("fleet.yaml", fleet_yaml.to_owned()).unwrap();
    tree.add_file("a.yaml", "").unwrap();
    let workspace = Workspace::new(ticket(), Arc::new(tree));
    bundler.build(workspace, &Arc::default(), access).await
}

/// A server that never answers, its URL, and a fleet.yaml that takes a chart from it.
async fn silent_host() -> (TcpListener, Url, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (
        listener,
        url.parse().unwrap(),
        format!("helm: {{repo: '{url}', chart: web}}"),
    )
}

#[tokio::test]
async fn a_silent_chart_host_times_out_and_holds_up_no_other_build() {
    let (bundler, access) = (bundler(None), HelmAccess::default());
    let (host, _, fleet_yaml) = silent_host().await;
    let other = async {
        let (connection, _) = host.accept().await.unwrap();
        assert!(build(&bundler, "", &access).await.is_ok());
        tokio::time::pause();
        connection
    };
    let (stuck, _connection) = tokio::join!(build(&bundler, &fleet_yaml, &access), other);
    let error = stuck.err().unwrap();
    assert!(
        error
            .to_string()
            .ends_with("did not finish answering within 120s"),
        "{error}"
    );
    assert!(error.is_transient());
}

#[tokio::test]
async fn the_given_api_server_is_refused() {
    let (_host, url, fleet_yaml) = silent_host().await;
    let built = build(&bundler(Some(url)), &fleet_yaml, &HelmAccess::default()).await;
    assert_eq!(built.err().unwrap().reason(), "ForbiddenAddress");
}

#[tokio::test]
async fn a_mistake_in_the_repository_is_not_retried() {
    let error = build(&bundler(None), "paused: 2", &HelmAccess::default())
        .await
        .err()
        .unwrap();
    assert_eq!(
        (error.reason(), error.is_transient()),
        ("InvalidBundle", false)
    );
}
