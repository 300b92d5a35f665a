//! Webhook tokens, the paths derived from them, and what senders present.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::{Operator, web};
use serde_json::json;

use super::damage_first_answers;
use crate::hooks::{deliver, open_receiver};
use crate::recorder::Recorder;

#[tokio::test]
async fn own_schema_tokens_and_paths_through_every_refusal() -> Result<()> {
    let recorder = Recorder::new(Operator::GitReceiver).await?;
    let marks = &recorder.marks;
    damage_first_answers(&recorder);
    let replica = recorder
        .start(recorder.launch().arg("--max-body-size=4096"))
        .await?;

    // These two hosts send the token itself.
    let token = marks.token("GitLab token")?;
    let gitlab = open_receiver(&recorder, &replica, "gitlab", &token).await?;
    let login = format!("hook:{}", marks.password("Azure password")?);
    let azure = open_receiver(&recorder, &replica, "azure-devops", &login).await?;
    for url in [&gitlab, &azure] {
        marks.add("path", url.rsplit('/').next().unwrap_or_default())?;
    }

    let address = format!("https://me:{}@git.test/app", marks.token("URL password")?);
    let push = json!({"ref": "refs/heads/main", "after": "a".repeat(40), "project": {"git_http_url": address}});
    let (push, wrong) = (push.to_string(), marks.token("wrong token")?);
    for (presented, body, expected) in [
        (&token, push.clone(), 202),
        (&wrong, push.clone(), 404),
        (&token, format!("{{{token}"), 400),
        (&token, json!({"ref": [token]}).to_string(), 400),
        (&token, token.repeat(200), 413),
    ] {
        deliver(&gitlab, presented, &body, expected).await?;
    }
    for (presented, expected) in [(&login, 400), (&wrong, 404)] {
        let basic = format!("Basic {}", BASE64_STANDARD.encode(presented));
        let reply = web::post(&azure, &[("authorization", &basic)], "{").await?;
        ensure!(reply.status == expected, "{}", reply.status);
    }
    ensure!(web::get(&gitlab).await?.status == 405);
    deliver(&format!("{gitlab}0"), &token, &push, 404).await?;

    damage_first_answers(&recorder);
    deliver(&gitlab, &token, &push, 503).await?;
    let rotated = format!("{}\n", marks.token("rotated token")?);
    recorder
        .put_secret("gitlab", &[("token", &rotated)])
        .await?;
    deliver(&gitlab, &token, &push, 404).await?;
    recorder.finish().await.map(drop)
}
