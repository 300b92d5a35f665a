use std::collections::BTreeSet;
use std::fs;

use anyhow::Result;
use e2e::{Jaeger, Protocol, web};
use serde_json::json;

#[tokio::test]
async fn spans_sent_over_otlp_come_back_as_a_tree() -> Result<()> {
    let jaeger = Jaeger::start().await?;
    let now = jiff::Timestamp::now().as_nanosecond();
    let span = |id: &str, parent: &str, name: &str| {
        json!({
            "traceId": "ab".repeat(16), "spanId": id.repeat(16), "parentSpanId": parent.repeat(16),
            "name": name, "attributes": [{"key": "step", "value": {"stringValue": name}}],
            "startTimeUnixNano": (now - 1000).to_string(), "endTimeUnixNano": now.to_string(),
        })
    };
    let batch = json!({"resourceSpans": [{
        "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": "demo"}}]},
        "scopeSpans": [{"spans": [span("3", "2", "leaf"), span("1", "", "root"), span("2", "1", "branch")]}],
    }]});
    let [(_, endpoint), ..] = jaeger.exporter_env(Protocol::Http);
    let headers = [("content-type", "application/json")];
    web::post(
        &format!("{endpoint}/v1/traces"),
        &headers,
        batch.to_string(),
    )
    .await?
    .success()?;

    let trace = jaeger
        .wait_trace("demo", |trace| trace.spans.len() == 3)
        .await?;
    let below_root = trace.descendants(trace.root().unwrap());
    let names: Vec<_> = below_root.iter().map(|span| span.name.as_str()).collect();
    assert_eq!(names, ["branch", "leaf"]);
    assert_eq!(
        jaeger
            .traces_tagged("demo", &[("step", "leaf")])
            .await?
            .len(),
        1
    );
    assert_eq!(
        jaeger
            .traces_tagged("demo", &[("step", "none")])
            .await?
            .len(),
        0
    );
    Ok(())
}

#[tokio::test]
async fn the_ui_is_a_real_one() -> Result<()> {
    let jaeger = Jaeger::start_with_ui().await?;
    let index = web::get(&jaeger.url()).await?.success()?.text();
    let script = index
        .split('"')
        .find(|quoted| quoted.starts_with("./static/") && quoted.contains(".js"));
    let script = web::get(&format!("{}{}", jaeger.url(), &script.unwrap()[1..]))
        .await?
        .success()?;
    assert!(
        script
            .header("content-type")
            .unwrap()
            .contains("javascript"),
        "{:?}",
        script.headers
    );
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn jaeger_has_four_listeners_and_all_are_on_loopback() -> Result<()> {
    const LISTENING: &str = "0A";
    let jaeger = Jaeger::start().await?;
    let descriptors = fs::read_dir(format!("/proc/{}/fd", jaeger.pid()))?;
    let open: BTreeSet<_> = descriptors
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .collect();
    let tables = fs::read_to_string("/proc/net/tcp")?
        + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    let hosts: BTreeSet<_> = tables
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .filter(|row| {
            row[3] == LISTENING
                && open.contains(std::path::Path::new(&format!("socket:[{}]", row[9])))
        })
        .map(|row| row[1])
        .collect();
    assert_eq!(hosts.len(), 4, "{hosts:?}");
    assert!(
        hosts.iter().all(|address| address.starts_with("0100007F:")),
        "{hosts:?}"
    );
    Ok(())
}
