//! The Git host's side of a webhook.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use e2e::kinds::GIT_RECEIVER;
use e2e::web::{self, Reply};
use e2e::{Object, Replica, Scenario, eventually, patience};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::fixture::{CONDITION, SHOP, TOKEN};

pub fn hmac(key: impl AsRef<[u8]>, message: &str) -> hmac::Tag {
    hmac::sign(
        &hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()),
        message.as_bytes(),
    )
}

/// The body of a push to [`SHOP`], as GitHub, Gitea and Gogs send it.
pub fn push_body(reference: &str, commit: &str) -> String {
    json!({"ref": reference, "after": commit, "repository": {"clone_url": SHOP}}).to_string()
}

/// Where a receiver is served, and the token to sign with.
#[derive(Clone)]
pub struct Hook {
    pub address: SocketAddr,
    pub path: String,
    pub token: String,
}

impl Hook {
    /// Waits until the receiver is Ready, and this replica knows it.
    pub async fn ready(scenario: &Scenario, operator: &Replica, name: &str) -> Result<Self> {
        let receiver = scenario
            .wait_condition(GIT_RECEIVER, name, "Ready", "True")
            .await?;
        let labels = [
            ("resource_name", name),
            ("type", "Ready"),
            ("status", "True"),
        ];
        eventually("the replica to know the path", async || {
            ensure!(operator.metrics().await?.value(CONDITION, &labels) > Some(0.0));
            Ok(())
        })
        .await?;
        let path = receiver.text("/status/webhookPath");
        scenario.plant_secret(path.trim_start_matches("/git-push/"));
        Ok(Self {
            address: operator.webhook_address(),
            path: path.to_owned(),
            token: TOKEN.to_owned(),
        })
    }

    /// The hook that a receiver has, or will have, with this token.
    pub fn derived(scenario: &Scenario, operator: &Replica, name: &str, token: &str) -> Self {
        let digest = hex::encode(hmac(token, &format!("{}/{name}", scenario.namespace())));
        scenario.plant_secret(&digest);
        Self {
            address: operator.webhook_address(),
            path: format!("/git-push/{digest}"),
            token: token.to_owned(),
        }
    }

    /// The same hook, at another path.
    pub fn at(&self, path: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            ..self.clone()
        }
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.address, self.path)
    }

    pub fn hex_signature(&self, body: &str) -> String {
        hex::encode(hmac(&self.token, body))
    }

    pub fn signature(&self, body: &str) -> String {
        format!("sha256={}", self.hex_signature(body))
    }

    pub async fn post(&self, headers: &[(&str, &str)], body: &str) -> Result<Reply> {
        web::post(&self.url(), headers, body.to_owned()).await
    }

    /// Sends a signed event as GitHub does.
    pub async fn github(&self, event: &str, body: &str) -> Result<Reply> {
        let signature = self.signature(body);
        self.post(
            &[
                ("X-GitHub-Event", event),
                ("X-Hub-Signature-256", &signature),
            ],
            body,
        )
        .await
    }

    /// Sends GitHub's push to the branch `main` of [`SHOP`], and returns the status code.
    pub async fn push(&self, commit: &str) -> Result<u16> {
        Ok(self
            .github("push", &push_body("refs/heads/main", commit))
            .await?
            .status)
    }

    /// Repeats [`Self::push`] until it gets this status code.
    pub async fn push_until(&self, commit: &str, expected: u16) -> Result<()> {
        eventually(&format!("the answer {expected}"), async || {
            let status = self.push(commit).await?;
            ensure!(status == expected, "{status}");
            Ok(())
        })
        .await
    }

    /// Sends only the head of GitHub's push. The listener answers 100 when it wants the body.
    pub async fn announce(&self, body: &str) -> Result<Upload> {
        let head = format!(
            "POST {} HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\nContent-Length: {}\r\n\
             X-GitHub-Event: push\r\nX-Hub-Signature-256: {}\r\n\r\n",
            self.path,
            body.len(),
            self.signature(body),
        );
        let mut upload = Upload(BufReader::new(TcpStream::connect(self.address).await?));
        upload.send(&head).await?;
        Ok(upload)
    }

    /// A push that the listener is reading, and whose body has not been sent.
    pub async fn stall(&self, body: &str) -> Result<Upload> {
        let mut upload = self.announce(body).await?;
        let status = upload.status().await?;
        ensure!(status == 100, "{status}");
        Ok(upload)
    }
}

/// A request that is sent piece by piece.
pub struct Upload(BufReader<TcpStream>);

impl Upload {
    pub async fn send(&mut self, text: &str) -> Result<()> {
        Ok(self.0.write_all(text.as_bytes()).await?)
    }

    /// Says that nothing more will be sent.
    pub async fn end(&mut self) -> Result<()> {
        Ok(self.0.shutdown().await?)
    }

    /// The status code of the next response.
    pub async fn status(&mut self) -> Result<u16> {
        let mut lines = (&mut self.0).lines();
        loop {
            let line = timeout(patience(), lines.next_line()).await??;
            if let Some(rest) = line.context("no answer")?.strip_prefix("HTTP/1.1 ") {
                return Ok(rest[..3].parse()?);
            }
        }
    }
}
