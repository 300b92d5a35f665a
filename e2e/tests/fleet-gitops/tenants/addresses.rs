//! `allowedRepoPatterns` judges the address that is really used.

use anyhow::{Result, ensure};
use e2e::web::{self, Server};
use serde_json::json;

use super::refusals::{Deployed, restrict, wait_stalled};
use crate::fixture::Fleet;

#[tokio::test]
async fn no_spelling_takes_a_password_to_a_host_outside_the_pattern() -> Result<()> {
    let fleet = Fleet::new().await?;
    let outside = Server::start(|_| async { web::response(401, "") }).await?;
    let host = outside.address();
    let patterns = [r"^http://[^/]+\.corp\.invalid/.*", r"^http://git\.invalid"];
    restrict(&fleet, json!({"allowedRepoPatterns": patterns})).await?;
    fleet
        .put_basic_auth("gitcredential", "ci", "the team password")
        .await?;
    fleet.native().start().await?;

    let cases = [
        ("backslash", format!(r"{host}\.corp.invalid/x"), "backslash"),
        ("user", format!("git.invalid@{host}/x"), "not in allowed"),
        ("fragment", format!("{host}#.corp.invalid/x"), "repo"),
        ("query", format!("{host}?.corp.invalid/x"), "repo"),
    ];
    for (name, address, cause) in cases {
        let spec = json!({"repo": format!("http://{address}")});
        fleet.add(name, spec).await?;
        wait_stalled(&fleet, name, &[cause]).await?;
    }
    let requests = outside.requests();
    ensure!(requests.is_empty(), "{requests:?}");
    fleet.finish().await
}

#[tokio::test]
async fn no_dot_segment_leads_out_of_the_allowed_folder() -> Result<()> {
    let fleet = Fleet::new().await?;
    let home = fleet.namespace();
    let own = fleet.git.create(&format!("{home}/team-a/app")).await?;
    let commit = own.commit(&[("own.yaml", "a: 1")]).await?;
    let folder = format!("{}/{home}/team-a", fleet.git.url());
    let patterns = [format!("{folder}/.*")];
    restrict(&fleet, json!({"allowedRepoPatterns": patterns})).await?;
    fleet.native().start().await?;
    fleet.add("app", json!({"repo": own.url()})).await?;
    let deployed = Deployed::at(&fleet, &commit).await?;

    // The fixture's repository lies beside the folder.
    for up in ["../", "%2e%2E/", ".%2e/", "..%2F", r"..\", "..%5c"] {
        fleet.edit("app", json!({"repo": own.url()})).await?;
        fleet.wait_built("app", &commit).await?;
        let spec = json!({"repo": format!("{folder}/{up}app.git")});
        fleet.edit("app", spec).await?;
        deployed.wait_refused(&["repo"]).await?;
    }
    let mut requests = fleet.git.requests();
    requests.retain(|request| !request.uri().path().contains("/team-a/app.git/"));
    ensure!(requests.is_empty(), "{requests:?}");
    deployed.delete().await?;
    fleet.finish().await
}
