//! A server that hangs holds up only the GitRepos that need it, and their status says so.

use anyhow::Result;
use serde_json::json;

use crate::fixture::Fleet;

#[tokio::test]
async fn more_stalled_fetches_than_there_are_places_hold_up_no_other_on_their_host() -> Result<()> {
    let fleet = Fleet::new().await?;
    fleet.git.intercept(|request, backend| async move {
        if request.uri().path().starts_with("/slow") {
            std::future::pending::<()>().await;
        }
        backend.answer(request).await
    });
    fleet.native().start().await?;
    // A pinned commit needs no lookup, so each goes straight to its fetch.
    for index in 0..60 {
        let url = format!("{}/slow-{index}.git", fleet.git.url());
        let spec = json!({"repo": url, "revision": "1".repeat(40), "branch": null});
        fleet.add(&format!("slow-{index}"), spec).await?;
    }
    let waits = format!(
        "waiting for data from {}",
        fleet.git.url().trim_start_matches("http://")
    );
    fleet
        .wait_message("slow-0", "Reconciling", "True", &waits)
        .await?;

    fleet.add("app", json!({})).await?;
    fleet.wait_built("app", &fleet.first).await?;
    fleet.wait_built("app", &fleet.push().await?).await?;
    fleet.finish().await
}
