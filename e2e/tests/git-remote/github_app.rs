//! GitHub App tokens, from a stand-in for GitHub's API.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::signature::{
    KeyPair as _, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey,
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use e2e::pki::Authority;
use e2e::sshd::KeyPair;
use e2e::web::{Bytes, Request, Server, response};
use e2e::{ForwardProxy, GitServer};
use futures::future::try_join_all;
use git_remote::{Credential, Remote};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::fixture::{Served, failure, head, header};
use crate::proxied::client_behind;

/// App 7, with installation 42. Its tokens are `token-1`, `token-2` and so on, each for an hour.
struct GitHub {
    proxy: ForwardProxy,
    api: Server,
    served: Served,
    authority: Authority,
    private_key: String,
}

impl GitHub {
    async fn start() -> Result<Self> {
        let (proxy, authority, private_key) = (
            ForwardProxy::start().await?,
            Authority::new()?,
            rsa_key().await?,
        );
        let identity = authority.issue(&["github.invalid", "api.github.invalid"])?;
        let key = RsaKeyPair::from_der(pem::parse(&private_key)?.contents())?;
        let issued = AtomicUsize::new(0);
        let api = Server::start_tls(&identity, move |request| {
            std::future::ready(if let Err(error) = check_jwt(&request, &key) {
                response(401, error.to_string())
            } else if request.method() != "POST"
                || request.uri() != "/app/installations/42/access_tokens"
            {
                response(404, "")
            } else {
                let token = format!("token-{}", issued.fetch_add(1, Ordering::Relaxed) + 1);
                let expires_at = format!("{:.0}", Timestamp::now() + Duration::from_hours(1));
                response(
                    201,
                    json!({"token": token, "expires_at": expires_at}).to_string(),
                )
            })
        })
        .await?;
        let served = Served::on(GitServer::start_tls(&identity).await?).await?;
        proxy.route("api.github.invalid:443", &api.url())?;
        proxy.route("github.invalid:443", &served.server.url())?;
        let github = Self {
            proxy,
            api,
            served,
            authority,
            private_key,
        };
        github.accept_only("token-1");
        Ok(github)
    }

    fn accept_only(&self, token: &str) {
        self.served
            .server
            .require_basic_auth("x-access-token", token);
    }

    fn remote(&self, repository: &str) -> Remote {
        Remote::new(&format!("https://github.invalid/{repository}.git"))
            .unwrap()
            .with_ca_bundle(self.authority.certificate())
            .with_credential(Credential::github_app("7", "42\n", &self.private_key))
    }
}

/// In PKCS #1, as GitHub hands them out.
async fn rsa_key() -> Result<String> {
    Ok(KeyPair::generate(&["-t", "rsa", "-b", "2048", "-m", "PEM"])
        .await?
        .private)
}

/// The rules that GitHub documents.
fn check_jwt(request: &Request<Bytes>, key: &RsaKeyPair) -> Result<()> {
    let jwt = header(request, "authorization").and_then(|value| value.strip_prefix("Bearer "));
    let (signed, signature) = jwt.and_then(|jwt| jwt.rsplit_once('.')).context("no JWT")?;
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key()).verify(
        signed.as_bytes(),
        &BASE64_URL_SAFE_NO_PAD.decode(signature)?,
    )?;
    let (_, claims) = signed.split_once('.').context("no claims")?;
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims)?)?;
    let now = Timestamp::now().as_second();
    ensure!(claims["iss"] == "7");
    ensure!(claims["iat"].as_i64().is_some_and(|issued| issued <= now));
    ensure!(
        claims["exp"]
            .as_i64()
            .is_some_and(|expires| now < expires && expires <= now + 600)
    );
    ensure!(header(request, "user-agent").is_some());
    Ok(())
}

async fn skip_ahead(minutes: u64) {
    tokio::time::pause();
    tokio::time::advance(Duration::from_mins(minutes)).await;
    tokio::time::resume();
}

#[tokio::test]
async fn one_token_serves_an_installation_until_it_nears_expiry() -> Result<()> {
    let github = GitHub::start().await?;
    let client = client_behind(&github.proxy);
    github
        .served
        .server
        .create("other")
        .await?
        .commit(&[])
        .await?;
    let remotes = [github.remote("app"), github.remote("other")];

    for _ in 0..3 {
        let lookups = remotes
            .iter()
            .cycle()
            .take(20)
            .map(|remote| head(&client, remote));
        assert_eq!(try_join_all(lookups).await?[0], github.served.commit);
        assert_eq!(github.api.requests().len(), 1);
        skip_ahead(19).await;
    }

    github.accept_only("token-2");
    assert_eq!(head(&client, &remotes[0]).await?, github.served.commit);
    assert_eq!(github.api.requests().len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_revoked_token_is_replaced_at_the_next_lookup() -> Result<()> {
    let github = GitHub::start().await?;
    let (client, remote) = (client_behind(&github.proxy), github.remote("app"));
    head(&client, &remote).await?;

    github.accept_only("token-2");
    assert_eq!(
        failure(&client, &remote).await.reason(),
        "AuthenticationFailed"
    );
    assert_eq!(head(&client, &remote).await?, github.served.commit);
    Ok(())
}

#[tokio::test]
async fn a_wrong_credential_is_explained_and_never_gets_a_cached_token() -> Result<()> {
    let github = GitHub::start().await?;
    let client = client_behind(&github.proxy);
    head(&client, &github.remote("app")).await?;

    let (key, other_key) = (github.private_key.as_str(), &rsa_key().await?);
    for (app, installation, key, cause) in [
        (
            "7",
            "42\n",
            other_key.as_str(),
            "it rejected the App's id or private key",
        ),
        ("8", "42\n", key, "it rejected the App's id or private key"),
        ("7", "43", key, "the App has no installation with this id"),
        ("7", "../42", key, "installation id is not a number"),
        (
            "7",
            "42\n",
            "not a key",
            "private key is not an RSA key in PEM",
        ),
    ] {
        let credential = Credential::github_app(app, installation, key);
        let error = failure(&client, &github.remote("app").with_credential(credential)).await;
        assert!(error.to_string().ends_with(cause), "{error}");
    }
    assert_eq!(github.served.server.lookups(), 1);
    Ok(())
}

#[tokio::test]
async fn a_malformed_or_oversized_answer_is_refused_without_being_repeated() -> Result<()> {
    let github = GitHub::start().await?;
    let identity = github.authority.issue(&["api.github.invalid"])?;
    for (body, reason) in [
        (
            r#"{"token": "s3cret", "expires_at": "s3cret"}"#.to_owned(),
            "GitHubAppTokenFailed",
        ),
        ("s3cret".repeat(1 << 20), "AnswerTooLarge"),
    ] {
        let answer = move |_| std::future::ready(response(201, body.clone()));
        let api = Server::start_tls(&identity, answer).await?;
        github.proxy.route("api.github.invalid:443", &api.url())?;
        let error = failure(&client_behind(&github.proxy), &github.remote("app")).await;
        assert_eq!(error.reason(), reason);
        assert!(!error.to_string().contains("s3cret"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn enterprise_server_is_asked_below_api_v3_with_a_key_as_it_was_pasted() -> Result<()> {
    let mut github = GitHub::start().await?;
    github.private_key = github.private_key.replace('\n', "  \r\n");
    github
        .served
        .server
        .intercept(|request, backend| async move {
            if request.uri() != "/api/v3/app/installations/42/access_tokens" {
                return backend.answer(request).await;
            }
            response(
                201,
                json!({"token": "token-1", "expires_at": "9000-01-01T00:00:00Z"}).to_string(),
            )
        });
    let commit = head(&client_behind(&github.proxy), &github.remote("app")).await?;
    assert_eq!(
        (commit, github.api.requests().len()),
        (github.served.commit, 0)
    );
    Ok(())
}
