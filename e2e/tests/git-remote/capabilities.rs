//! A server's advertisement is asked for once, and again only if a command fails without it.

use anyhow::Result;
use e2e::web::{Bytes, Response};
use git_remote::Client;

use crate::fixture::{Served, client, head, speak_only_version_0};

/// Pushes, looks the new commit up, and returns the methods of the requests that this took.
async fn look_up_a_push(served: &Served, client: &Client) -> Result<String> {
    let commit = served.repository.commit(&[]).await?;
    let before = served.server.requests().len();
    assert_eq!(head(client, &served.remote()).await?, commit);
    let requests = served.server.requests().split_off(before);
    let methods: Vec<_> = requests.iter().map(|each| each.method().as_str()).collect();
    Ok(methods.join(" "))
}

#[tokio::test]
async fn a_later_lookup_is_one_request_and_survives_a_downgraded_server() -> Result<()> {
    let (served, client) = (Served::new().await?, client());
    assert_eq!(look_up_a_push(&served, &client).await?, "GET POST");
    assert_eq!(look_up_a_push(&served, &client).await?, "POST");
    speak_only_version_0(&served.server);
    assert_eq!(look_up_a_push(&served, &client).await?, "POST GET");
    assert_eq!(look_up_a_push(&served, &client).await?, "GET");
    Ok(())
}

#[tokio::test]
async fn a_repository_that_moves_between_lookups_is_followed_each_time() -> Result<()> {
    let (mut served, client) = (Served::new().await?, client());
    let old = served.remote();
    head(&client, &old).await?;
    served.repository = served.server.create("moved").await?;
    let commit = served.repository.commit(&[]).await?;
    served.server.intercept(|request, backend| async move {
        let Some(rest) = request
            .uri()
            .path_and_query()
            .unwrap()
            .as_str()
            .strip_prefix("/app")
        else {
            return backend.answer(request).await;
        };
        let moved = Response::builder()
            .status(301)
            .header("location", format!("/moved{rest}"));
        moved.body(Bytes::new()).unwrap()
    });
    for _ in 0..2 {
        assert_eq!(head(&client, &old).await?, commit);
    }
    Ok(())
}
