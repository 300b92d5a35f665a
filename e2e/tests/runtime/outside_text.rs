//! Text from a repository, a delivery, a remote or a Job stays text wherever it is shown: it starts
//! no line of its own, drives no terminal, and is cut at a limit.

use std::future::ready;

use anyhow::{Context, Result, ensure};
use e2e::kinds::GIT_REPO;
use e2e::web::Server;
use e2e::{Object, Operator, eventually};
use serde_json::{Value, json};

use crate::gitrepos::{add, fail_job, refusal, wait_message};
use crate::hooks::{deliver, open_receiver};
use crate::recorder::{Recorder, Recording};
use crate::subject::JOB_BUILDER;

/// Line breaks, terminal commands in both encodings, and a change of writing direction.
const ODD: &str = "odd\nforged\r\x1b[2J\u{9b}2J\x7f\u{85}\u{2028}\u{202e}\"end";
/// The highest of the limits: that of a GitRepo's condition.
const LONGEST: usize = 16 << 10;
const FILLER: &str = "z";

fn long(bytes: usize) -> String {
    format!("{ODD}{}", FILLER.repeat(bytes))
}

fn ensure_plain(place: &str, text: &str, max_bytes: usize) -> Result<()> {
    let is_odd = |c: char| ODD.contains(c) && c != '\n' && !c.is_ascii_graphic();
    ensure!(!text.contains(is_odd), "{place} holds {text:.300?}");
    ensure!(text.len() <= max_bytes, "{place} has {} bytes", text.len());
    Ok(())
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}

fn ensure_all_plain(shown: &Recording) -> Result<()> {
    ensure!(
        shown.logs.contains("forged"),
        "the text never reached the log"
    );
    for line in shown.logs.split_terminator('\n') {
        let is_json =
            serde_json::from_str::<Value>(line).is_ok_and(|line| line["time"].is_string());
        let time = line.split(' ').next().unwrap_or_default();
        ensure!(
            is_json || time.parse::<jiff::Timestamp>().is_ok(),
            "a forged line: {line:.300?}"
        );
        ensure_plain("a log line", line, LONGEST)?;
    }
    for note in shown.events.iter().map(|event| event.text("/note")) {
        ensure!(!note.contains('\n'), "an Event of several lines: {note:?}");
        ensure_plain("an Event", note, 1024)?;
    }
    for text in shown.statuses.iter().flat_map(strings) {
        ensure_plain("a status", text, LONGEST)?;
    }
    for sample in shown.metrics.iter().flat_map(e2e::Metrics::all) {
        for label in sample.labels.values() {
            ensure_plain("a label", label, 1024)?;
        }
    }
    for export in &shown.spans {
        // The rest of an export is binary, so only the text's own parts can be looked for.
        let export = String::from_utf8_lossy(export);
        ensure!(!export.contains("\x1b[2J"), "a span drives the terminal");
        let mut runs = export.split(|c| !FILLER.contains(c));
        ensure!(runs.all(|run| run.len() <= LONGEST), "a span has no limit");
    }
    Ok(())
}

#[tokio::test]
async fn from_a_remote_a_repository_and_a_spec() -> Result<()> {
    let recorder = Recorder::new(Operator::FleetGitops).await?;
    let remote = Server::start(|_| ready(refusal(&long(60_000)))).await?;
    let odd_file = format!("name/{ODD}/fleet.yaml");
    let missing = r#"helm: {chart: ., valuesFiles: ["odd\nforged\r\e[2J\x9b"]}"#;
    let files = [
        (odd_file.as_str(), "]"),
        ("content/fleet.yaml", missing),
        ("content/Chart.yaml", "name: content\nversion: 1.0.0\n"),
    ];
    recorder.repository.commit(&files).await?;
    let replica = recorder
        .start(recorder.launch().arg("--bundle-builder=native"))
        .await?;

    let cases = [
        (
            "remote",
            json!({"repo": format!("{}/app.git", remote.url())}),
            "forged",
        ),
        ("name", json!({"paths": ["name"]}), "forged"),
        ("content", json!({"paths": ["content"]}), "forged"),
        ("spec", json!({"paths": [long(4 * LONGEST)]}), "forged"),
    ];
    for (name, spec, _) in &cases {
        add(&recorder, name, spec.clone()).await?;
    }
    for (name, _, text) in cases {
        wait_message(&recorder, name, text).await?;
    }
    eventually("the labels that repeat a spec", async || {
        let metrics = replica.metrics().await?;
        metrics
            .value("fleet_gitrepo_ready_clusters", &[("name", "spec")])
            .context("no series")
    })
    .await?;
    ensure_all_plain(&recorder.finish().await?)
}

#[tokio::test]
async fn from_a_delivery() -> Result<()> {
    let recorder = Recorder::new(Operator::GitReceiver).await?;
    let token = recorder.marks.token("token")?;
    let replica = recorder
        .start(recorder.launch().arg("--log-format=json"))
        .await?;
    let url = open_receiver(&recorder, &replica, "gitlab", &token).await?;
    let push = json!({"ref": format!("refs/heads/{ODD}"), "after": ODD, "project": {"git_http_url": long(1000)}});
    deliver(&url, &token, &push.to_string(), 202).await?;
    ensure_all_plain(&recorder.finish().await?)
}

/// What a kubelet makes of an argument or a variable's value if every name is defined.
fn expanded(text: &str) -> String {
    let parts = text
        .split("$$")
        .map(|part| part.replace("$(", "<expanded>("));
    parts.collect::<Vec<_>>().join("$")
}

#[tokio::test]
async fn into_a_jobs_arguments_and_out_of_its_pod() -> Result<()> {
    let recorder = Recorder::new(Operator::FleetGitops).await?;
    let known_hosts = "# $(HOME)";
    let data = json!({"known_hosts": known_hosts});
    recorder.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "known-hosts"}, "data": data})).await?;
    recorder
        .start(
            recorder
                .launch()
                .arg(JOB_BUILDER)
                .arg("--job-retry-delay=1h"),
        )
        .await?;

    // A pinned commit needs no lookup.
    let (address, paths) = (
        "--help@127.0.0.1:$(HTTPS_PROXY)",
        ["--debug", "$(HELM_USERNAME)", "$$(a)$$$b$", "two\nlines"],
    );
    add(
        &recorder,
        "app",
        json!({"repo": address, "revision": recorder.commit, "paths": paths}),
    )
    .await?;
    let job = fail_job(&recorder, "app", &long(4 * LONGEST)).await?;

    let pod = &job["spec"]["template"]["spec"];
    let operands = |container: &str| {
        let args = pod
            .items(container)
            .iter()
            .map(|arg| expanded(arg.text("")));
        args.skip_while(|arg| arg != "--")
            .skip(1)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        operands("/initContainers/0/args"),
        [address, "/workspace/checkout"]
    );
    assert_eq!(
        operands("/containers/0/args"),
        [&["app"], &paths[..]].concat()
    );
    let variables = pod.items("/containers/0/env");
    let hosts = variables
        .iter()
        .find(|variable| variable["name"] == "FLEET_KNOWN_HOSTS");
    assert_eq!(
        expanded(hosts.context("no host keys")?.text("/value")),
        known_hosts
    );

    let stalled = recorder.get(GIT_REPO, "app").await?;
    ensure!(
        stalled
            .condition("Stalled")
            .text("/message")
            .contains("odd\nforged")
    );
    ensure_all_plain(&recorder.finish().await?)
}
