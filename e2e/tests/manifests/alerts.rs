use std::process::Command;

use anyhow::Result;
use e2e::programs::debian;
use e2e::{Operator, Overlay, Scratch, process};
use serde_json::{Value, json};

use crate::only;

/// Runs promtool in a folder that holds the operator's rendered `rules.json` and these `tests.json`.
async fn promtool(operator: Operator, args: &[&str], tests: &Value) -> Result<()> {
    let overlay = Overlay::with_components(operator, &["monitoring"])?;
    let objects = overlay.render().await?;
    let scratch = Scratch::new()?;
    scratch.write(
        "rules.json",
        only(&objects, "PrometheusRule")["spec"].to_string(),
    )?;
    let tests = json!({"rule_files": ["rules.json"], "tests": tests});
    scratch.write("tests.json", tests.to_string())?;
    let mut promtool = Command::new(debian::promtool().await?);
    promtool.args(args).current_dir(scratch.path());
    process::run(promtool).await.map(drop)
}

/// An hour of these series, a sample a minute, after which exactly these alerts fire.
fn case(series: &[(&str, &str)], firing: &[&str]) -> Value {
    let series: Vec<_> = series
        .iter()
        .map(|(series, values)| json!({"series": series, "values": values}))
        .collect();
    let firing: Vec<_> = firing
        .iter()
        .map(|name| json!({"labels": format!(r#"{{alertname="{name}"}}"#), "value": 1}))
        .collect();
    let query = r#"count by (alertname) (ALERTS{alertstate="firing"})"#;
    json!({
        "interval": "1m",
        "input_series": series,
        "promql_expr_test": [{"expr": query, "eval_time": "1h", "exp_samples": firing}],
    })
}

#[tokio::test]
async fn promtool_accepts_each_operators_rules() -> Result<()> {
    for &operator in Operator::ALL {
        promtool(operator, &["check", "rules", "rules.json"], &Value::Null).await?;
    }
    Ok(())
}

#[tokio::test]
async fn each_alert_fires_on_its_fault_and_on_nothing_else() -> Result<()> {
    const UP: (&str, &str) = (r#"up{job="ironic-operator"}"#, "1+0x60");
    const LEADER: &str = r#"leader_election_master_status{job="ironic-operator",instance="a"}"#;
    const STANDBY: &str = r#"leader_election_master_status{job="ironic-operator",instance="b"}"#;
    const FAILURES: &str = r#"quintet_reconcile_failures_total{job="ironic-operator"}"#;
    const FORBIDDEN: &str = r#"rest_client_requests_total{job="ironic-operator",code="403"}"#;
    const MISSING: &str = r#"rest_client_requests_total{job="ironic-operator",code="404"}"#;
    const RACES: &str =
        r#"quintet_reconcile_failures_total{job="ironic-operator",reason="Conflict"}"#;
    let healthy = [
        UP,
        (LEADER, "1+0x60"),
        (STANDBY, "0+0x60"),
        (FAILURES, "0+0x35 1+0x25"),
        (MISSING, "0+5x60"),
        (RACES, "0+1x60"),
        (r#"quintet_reconcile_failures_total{job="other"}"#, "0+1x60"),
    ];
    let cases = json!([
        case(&healthy, &[]),
        case(&[(UP.0, "1+0x50 0+0x10")], &["QuintetOperatorDown"]),
        case(
            &[(r#"up{job="other"}"#, "1+0x60")],
            &["QuintetOperatorDown"]
        ),
        case(
            &[UP, (LEADER, "0+0x60"), (STANDBY, "0+0x60")],
            &["QuintetNoLeader"]
        ),
        case(
            &[UP, (FAILURES, "0+0x14 1+0x14 2+0x14 3+0x15")],
            &["QuintetPassesFailing"]
        ),
        case(&[UP, (FORBIDDEN, "0+1x60")], &["QuintetApiRequestsRefused"]),
    ]);
    promtool(Operator::Ironic, &["test", "rules", "tests.json"], &cases).await
}

#[tokio::test]
async fn each_operators_own_alert_fires_on_its_fault_and_not_on_a_passing_one() -> Result<()> {
    const LICENSE_EXPIRY: &str = "entitlement_license_expiry_timestamp_seconds";
    const CONDITION: &str = "quintet_resource_condition";
    for (operator, alert, metric, labels, fault, no_fault) in [
        (
            Operator::FleetGitops,
            "QuintetGitRepoStalled",
            CONDITION,
            r#"kind="GitRepo",type="Stalled""#,
            "0+0x40 1+0x20",
            "0+0x50 1+0x10",
        ),
        (
            Operator::Ironic,
            "QuintetIronicNotReady",
            CONDITION,
            r#"kind="Ironic",type="Ready""#,
            "1+0x40 0+0x20",
            "1+0x50 0+0x10",
        ),
        (
            Operator::GitReceiver,
            "QuintetDeliveriesDropped",
            "gitreceiver_dropped_deliveries_total",
            r#"outcome="busy""#,
            "0+0x55 1+0x5",
            "0+0x20 1+0x40",
        ),
        (
            Operator::Entitlement,
            "QuintetEntitlementInvalid",
            "entitlement_token_valid",
            r#"vendor="a""#,
            "0+0x60",
            "1+0x55 0+0x5",
        ),
        (
            Operator::Entitlement,
            "QuintetLicenseExpiresIn30Days",
            LICENSE_EXPIRY,
            r#"vendor="a""#,
            "2590000+0x60",
            "2600000+0x60",
        ),
        (
            Operator::Entitlement,
            "QuintetLicenseExpiresIn7Days",
            LICENSE_EXPIRY,
            r#"vendor="a""#,
            "600000+0x60",
            "600000+0x30 9000000+0x30",
        ),
        (
            Operator::CapiKubeconfig,
            "QuintetKubeconfigExpiring",
            "capi_kubeconfig_token_expiry_timestamp_seconds",
            r#"source="a""#,
            "4000+0x60",
            "3600+60x60",
        ),
    ] {
        let job = format!(r#"job="{}""#, operator.binary_name());
        let (up, series) = (
            format!("up{{{job}}}"),
            format!("{metric}{{{job},{labels}}}"),
        );
        let cases = json!([
            case(&[(&up, "1+0x60"), (&series, fault)], &[alert]),
            case(&[(&up, "1+0x60"), (&series, no_fault)], &[]),
        ]);
        promtool(operator, &["test", "rules", "tests.json"], &cases).await?;
    }
    Ok(())
}
