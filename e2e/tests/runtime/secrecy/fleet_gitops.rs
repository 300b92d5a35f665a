//! Git, Helm, proxy and webhook credentials, and Helm values.

use std::future::ready;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::{GIT_REPO, SECRET};
use e2e::pki::Authority;
use e2e::sshd::{KeyPair, Sshd};
use e2e::web::{Server, response};
use e2e::{ForwardProxy, Operator, Port};
use serde_json::{Value, json};

use super::damage_first_answers;
use crate::gitrepos::{add, fail_job, refusal, wait_message};
use crate::hooks::deliver;
use crate::marks::{echo, percent_encoded};
use crate::recorder::Recorder;
use crate::subject::JOB_BUILDER;

const BASIC_AUTH: &str = "kubernetes.io/basic-auth";

async fn put(recorder: &Recorder, name: &str, type_: &str, data: Value) -> Result<()> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "type": type_, "stringData": data});
    recorder.apply(secret).await.map(drop)
}

/// Creates each GitRepo, and waits until each has failed in the way that its text names.
async fn see_failures(recorder: &Recorder, cases: &[(&str, Value, &str)]) -> Result<()> {
    for (name, spec, _) in cases {
        add(recorder, name, spec.clone()).await?;
    }
    for (name, _, text) in cases {
        wait_message(recorder, name, text).await?;
    }
    Ok(())
}

fn with_login(url: &str, password: &str) -> String {
    url.replace("://", &format!("://me:{}@", percent_encoded(password)))
}

#[tokio::test]
async fn git_passwords_in_secrets_and_in_urls() -> Result<()> {
    let recorder = Recorder::new(Operator::FleetGitops).await?;
    let marks = &recorder.marks;
    let git = Server::start(|request| ready(refusal(&echo(&request, "authorization")))).await?;
    let url = format!("{}/app.git", git.url());
    let login = json!({"username": "me", "password": marks.password("Git password")?});
    put(&recorder, "login", BASIC_AUTH, login).await?;
    put(
        &recorder,
        "token",
        BASIC_AUTH,
        json!({"password": marks.token("bare token")?}),
    )
    .await?;
    damage_first_answers(&recorder);
    recorder.start(recorder.launch()).await?;

    let in_url = with_login(&url, &marks.password("URL password")?);
    let as_user = url.replace("://", &format!("://{}@", marks.token("URL token")?));
    let in_query = format!("{url}?token={}", marks.token("query token")?);
    let in_scp = format!(
        "me:{}@{}:app.git",
        marks.token("scp password")?,
        git.address()
    );
    let unescaped = url.replace(
        "://",
        &format!("://me:{}@", marks.password("raw password")?),
    );
    let cases = [
        (
            "login",
            json!({"repo": url, "clientSecretName": "login"}),
            "refused Basic",
        ),
        (
            "token",
            json!({"repo": url, "clientSecretName": "token"}),
            "refused Basic",
        ),
        ("in-url", json!({"repo": in_url}), "refused Basic"),
        ("as-user", json!({"repo": as_user}), "refused Basic"),
        (
            "in-query",
            json!({"repo": in_query}),
            "invalid repository URL",
        ),
        ("in-scp", json!({"repo": in_scp}), "invalid repository URL"),
        (
            "unescaped",
            json!({"repo": unescaped}),
            "invalid repository URL",
        ),
    ];
    see_failures(&recorder, &cases).await?;

    let restriction = json!({
        "apiVersion": GIT_REPO.api_version, "kind": "GitRepoRestriction",
        "metadata": {"name": "elsewhere"}, "allowedRepoPatterns": ["^https://elsewhere"],
    });
    recorder.apply(restriction).await?;
    for (name, ..) in cases {
        recorder
            .wait_event(GIT_REPO, name, "PolicyViolation")
            .await?;
    }
    recorder.finish().await.map(drop)
}

#[tokio::test]
async fn ssh_keys_github_apps_and_a_proxys_password() -> Result<()> {
    let recorder = Recorder::new(Operator::FleetGitops).await?;
    let marks = &recorder.marks;
    let key = KeyPair::generate(&["-t", "rsa", "-b", "2048", "-m", "PEM"])
        .await?
        .private;
    marks.add("private key", &key)?;
    let broken_key = key.replacen("\nMII", "\n!!!", 1);
    let sshd = Sshd::start().await?;
    for (name, key) in [("ssh", &key), ("broken-ssh", &broken_key)] {
        let data = json!({"ssh-privatekey": key, "known_hosts": sshd.known_hosts()});
        put(&recorder, name, "kubernetes.io/ssh-auth", data).await?;
    }
    for (name, installation, key) in [
        ("app", "1", &key),
        ("garbled", "2", &key),
        ("unknown", "3", &key),
        ("broken-app", "1", &broken_key),
    ] {
        let data = json!({"github_app_id": "7", "github_app_installation_id": installation, "github_app_private_key": key});
        put(&recorder, name, "Opaque", data).await?;
    }

    let authority = Authority::new()?;
    let token = marks.token("installation token")?;
    let github = Server::start_tls(
        &authority.issue(&["github.test", "api.github.test"])?,
        move |request| {
            let granted = |expiry: Value| {
                response(
                    201,
                    json!({"token": token, "expires_at": expiry}).to_string(),
                )
            };
            ready(match request.uri().path().split('/').nth(3) {
                Some("1") => granted(json!("2999-01-01T00:00:00Z")),
                Some("2") => granted(json!([token])),
                Some("3") => response(401, echo(&request, "authorization")),
                _ => refusal(&echo(&request, "authorization")),
            })
        },
    )
    .await?;
    let (proxy, password) = (
        ForwardProxy::start().await?,
        marks.password("proxy password")?,
    );
    proxy.require(&format!("me:{password}"));
    for name in ["github.test:443", "api.github.test:443"] {
        proxy.route(name, &github.url())?;
    }
    let proxy_url = with_login(&format!("http://{}", proxy.address), &password);
    recorder
        .start(
            recorder
                .launch()
                .env("HTTPS_PROXY", proxy_url)
                .env("NO_PROXY", "127.0.0.1"),
        )
        .await?;

    let over_ssh = |secret| json!({"repo": sshd.url(recorder.repository.bare_dir()), "clientSecretName": secret});
    let ca = BASE64_STANDARD.encode(authority.certificate());
    let as_app = |secret| json!({"repo": "https://github.test/app.git", "caBundle": ca, "clientSecretName": secret});
    let cases = [
        ("ssh", over_ssh("ssh"), "authentication failed"),
        ("broken-ssh", over_ssh("broken-ssh"), "invalid credential"),
        ("app", as_app("app"), "refused Basic"),
        ("garbled", as_app("garbled"), "lacks a token"),
        ("unknown", as_app("unknown"), "rejected the App"),
        ("broken-app", as_app("broken-app"), "invalid credential"),
        (
            "unrouted",
            json!({"repo": "https://unrouted.test/app.git"}),
            "proxy",
        ),
    ];
    see_failures(&recorder, &cases).await?;
    recorder.finish().await.map(drop)
}

#[tokio::test]
async fn helm_credentials_and_values() -> Result<()> {
    let recorder = Recorder::new(Operator::FleetGitops).await?;
    let marks = &recorder.marks;
    let charts = Server::start(|request| {
        let said = echo(&request, "authorization");
        let status = if request.uri().path().starts_with("/garbled") {
            200
        } else {
            401
        };
        ready(response(status, json!({"entries": said}).to_string()))
    })
    .await?;
    let password = marks.password("Helm password")?;
    recorder
        .put_secret("helm", &[("username", "me"), ("password", &password)])
        .await?;

    let chart = |url: String| format!("helm:\n  repo: {url}\n  chart: web\n");
    let value = marks.token("Helm value")?;
    let values = |text: String| format!("helm:\n  chart: .\n  values: {text}\n");
    let files = [
        ("refused/fleet.yaml", chart(charts.url())),
        (
            "garbled/fleet.yaml",
            chart(format!("{}/garbled", charts.url())),
        ),
        (
            "in-url/fleet.yaml",
            chart(with_login(
                &charts.url(),
                &marks.password("chart URL password")?,
            )),
        ),
        (
            "signed/fleet.yaml",
            format!(
                "helm:\n  chart: {}/web.tgz?signature={}\n",
                charts.url(),
                marks.token("signature")?
            ),
        ),
        (
            "not-yaml/fleet.yaml",
            values(format!("{{password: {value}, ]")),
        ),
        ("not-a-map/fleet.yaml", values(value.clone())),
        (
            "not-a-number/fleet.yaml",
            values(format!("{{password: !!int {value}}}")),
        ),
        (
            "alias/fleet.yaml",
            values(format!("{{password: *{value}}}")),
        ),
        ("good/fleet.yaml", values(format!("{{password: {value}}}"))),
        ("good/Chart.yaml", "name: good\nversion: 1.0.0\n".to_owned()),
    ];
    let committed: Vec<_> = files
        .iter()
        .map(|(path, text)| (*path, text.as_str()))
        .collect();
    recorder.repository.commit(&committed).await?;
    damage_first_answers(&recorder);
    recorder
        .start(recorder.launch().arg("--bundle-builder=native"))
        .await?;

    let spec =
        |path| json!({"paths": [path], "helmSecretName": "helm", "helmRepoURLRegex": "http://"});
    add(&recorder, "good", spec("good")).await?;
    let failing = committed.iter().filter_map(|(path, _)| {
        let name = path
            .strip_suffix("/fleet.yaml")
            .filter(|name| *name != "good")?;
        Some((name, spec(name), *path))
    });
    see_failures(&recorder, &failing.collect::<Vec<_>>()).await?;
    recorder.wait_exists(SECRET, "good-good").await?;
    recorder.finish().await.map(drop)
}

#[tokio::test]
async fn a_webhooks_token_and_what_a_failed_job_repeats() -> Result<()> {
    let recorder = Recorder::new(Operator::FleetGitops).await?;
    let marks = &recorder.marks;
    let (git, helm) = (
        marks.password("Git password")?,
        marks.password("Helm password")?,
    );
    put(
        &recorder,
        "git",
        BASIC_AUTH,
        json!({"username": "me", "password": git}),
    )
    .await?;
    recorder
        .put_secret("helm", &[("username", "me"), ("password", &helm)])
        .await?;
    let token = marks.token("webhook token")?;
    recorder.put_secret("hook", &[("gitlab", &token)]).await?;
    let replica = recorder
        .start(
            recorder
                .launch()
                .arg(JOB_BUILDER)
                .arg("--job-retry-delay=1h"),
        )
        .await?;

    // Deliveries match in any shard and on any port, so only the path keeps this repository apart.
    let in_url = marks.password("URL password")?;
    let closed = Port::reserve()?;
    let url = with_login(
        &format!("{}/{}.git", closed.url(), recorder.namespace()),
        &in_url,
    );
    let spec = json!({"repo": url, "revision": recorder.commit, "clientSecretName": "git", "helmSecretName": "helm"});
    add(&recorder, "app", spec).await?;
    add(
        &recorder,
        "hooked",
        json!({"repo": url, "webhookSecret": "hook", "revision": "v1.."}),
    )
    .await?;
    let logins = [git, helm, in_url].map(|password| {
        let basic = BASE64_STANDARD.encode(format!("me:{password}"));
        format!("{password} {} {basic}", percent_encoded(&password))
    });
    fail_job(
        &recorder,
        "app",
        &format!("cannot clone {url}: refused {logins:?}"),
    )
    .await?;
    wait_message(&recorder, "app", "cannot clone").await?;

    wait_message(&recorder, "hooked", "not found for revision").await?;
    let push =
        json!({"ref": "refs/tags/v1..", "after": "a".repeat(40), "project": {"git_http_url": url}});
    let (listener, push) = (replica.webhook_url(), push.to_string());
    deliver(&listener, &marks.token("wrong token")?, &push, 401).await?;
    deliver(&listener, &token, &format!("{{{token}"), 400).await?;
    damage_first_answers(&recorder);
    deliver(&listener, &token, &push, 500).await?;
    deliver(&listener, &token, &push, 200).await?;
    recorder.finish().await.map(drop)
}
