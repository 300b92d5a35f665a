//! Signed licences, from the vendor's commands to the product's Secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::{Result, ensure};
use e2e::kinds::SECRET;
use e2e::{
    Launch, Mark, Object, Operator, Scenario, Scratch, eventually, manual, pki, process, programs,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{NAME, assert_no_writes, namespace_uid, wait_metric, wait_valid};

const DAYS_30: i64 = 30 * 86400;

/// A folder with `license.key` and `license.pub`.
struct Vendor(Scratch);

impl Vendor {
    async fn new() -> Result<Self> {
        let vendor = Self(Scratch::new()?);
        vendor.run("keygen").await?;
        Ok(vendor)
    }

    async fn run(&self, line: &str) -> Result<String> {
        let mut command = Command::new(Operator::Entitlement.binary()?);
        command
            .env_clear()
            .current_dir(self.0.path())
            .arg("license")
            .args(line.split_whitespace());
        Ok(process::run(command).await?.trim().to_owned())
    }

    async fn verify(&self, token: &str, flags: &str) -> Result<Value> {
        self.0.write("token", token)?;
        Ok(serde_json::from_str(
            &self.run(&format!("verify token {flags}")).await?,
        )?)
    }

    /// Runs golang-jwt's command on `input`.
    async fn jwt(&self, line: &str, input: &str) -> Result<String> {
        let mut jwt = programs::JWT.command().await?;
        jwt.current_dir(self.0.path())
            .args(line.split(' '))
            .arg("-");
        let output = process::output(jwt, input.as_bytes(), e2e::patience()).await?;
        anyhow::ensure!(output.status.success(), "{output:?}");
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }

    async fn sign(&self, claims: &Value) -> Result<String> {
        self.jwt("-alg EdDSA -key license.key -sign", &claims.to_string())
            .await
    }

    fn flag(&self) -> String {
        format!(
            "--license-public-key-file={}/license.pub",
            self.0.path().display()
        )
    }

    fn launch<'a>(&self, scenario: &'a Scenario) -> Launch<'a> {
        scenario
            .launch()
            .arg("--marketplace-type=license")
            .arg(self.flag())
    }
}

fn in_seconds(seconds: i64) -> i64 {
    (Timestamp::now() + SignedDuration::from_secs(seconds)).as_second()
}

async fn offer(scenario: &Scenario, token: &str) -> Result<Value> {
    scenario
        .put_secret("flux-operator-license", &[("license", token)])
        .await
}

async fn wait_state(scenario: &Scenario, state: &str, token: Option<&str>) -> Result<Value> {
    eventually(state, async || {
        let data = scenario.secret_data(NAME).await?;
        let found = |key| data.get(key).map(String::as_str);
        ensure!(
            (found("state"), found("token")) == (Some(state), token),
            "{data:?}"
        );
        Ok(serde_json::from_str(&data["claims"])?)
    })
    .await
}

async fn wait_refusal(scenario: &Scenario, cause: &str) -> Result<()> {
    eventually(cause, async || {
        let events = scenario.events(SECRET, NAME).await?;
        ensure!(
            events
                .iter()
                .any(|event| event["reason"] == "LicenseRefused"
                    && event.text("/note").contains(cause)),
            "{events:?}"
        );
        Ok(())
    })
    .await
}

#[tokio::test]
async fn keygen_writes_for_its_owner_and_never_overwrites() -> Result<()> {
    let vendor = Vendor::new().await?;
    let (file, read) = (vendor.0.path().join("license.key"), |name| {
        fs::read_to_string(vendor.0.path().join(name))
    });
    assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
    let pair = (read("license.key")?, read("license.pub")?);
    assert_eq!(
        pki::openssl(&vendor.0, "pkey -in license.key -pubout").await?,
        pair.1
    );
    for flags in ["", "--private-key-file=new", "--public-key-file=new"] {
        let error = vendor.run(&format!("keygen {flags}")).await.unwrap_err();
        assert!(error.to_string().contains("File exists"), "{error}");
        assert!(read("new").is_err() && (read("license.key")?, read("license.pub")?) == pair);
    }
    Ok(())
}

#[tokio::test]
async fn another_implementation_takes_our_licences_and_we_take_its() -> Result<()> {
    let vendor = Vendor::new().await?;
    let ours = vendor
        .run("issue --subject=acme --expires=2099-01-01 --feature=sso --limit=nodes=5")
        .await?;
    let mut read: Value = serde_json::from_str(
        &vendor
            .jwt("-alg EdDSA -key license.pub -verify", &ours)
            .await?,
    )?;
    read.as_object_mut().unwrap().remove("iat");
    assert_eq!(
        read,
        json!({"sub": "acme", "exp": 4_070_908_800_i64, "features": ["sso"], "limits": {"nodes": 5}})
    );

    let claims = json!({"sub": "acme", "aud": "product", "installation": "here"});
    let theirs = vendor.sign(&claims).await?;
    let mailed = format!("\u{feff}{}\r\n  {}\r\n", &theirs[..70], &theirs[70..]);
    assert_eq!(
        vendor.verify(&mailed, "").await?,
        json!({"state": "Valid", "claims": claims})
    );
    for (token, flags, cause) in [
        (
            theirs.clone(),
            "--installation=there",
            "is for the installation here",
        ),
        (theirs[..60].to_owned(), "", "not a whole JWT"),
        (
            Vendor::new().await?.sign(&claims).await?,
            "",
            "none of the public keys",
        ),
        (
            vendor
                .jwt("-alg HS256 -key license.pub -sign", "{}")
                .await?,
            "",
            r#""HS256", not EdDSA"#,
        ),
        (
            vendor.jwt("-alg none -sign", "{}").await?,
            "",
            r#""none", not EdDSA"#,
        ),
        (
            vendor.sign(&json!({"sub": "a", "exp": "2099"})).await?,
            "",
            "its claims need",
        ),
        (
            vendor.sign(&json!({"sub": "a", "exp": 1})).await?,
            "",
            "expired at 1970",
        ),
        (
            vendor
                .sign(&json!({"sub": "a", "nbf": in_seconds(999)}))
                .await?,
            "",
            "not valid before",
        ),
        (
            theirs,
            "--public-key-file=license.key",
            "holds a PRIVATE KEY",
        ),
    ] {
        let error = vendor.verify(&token, flags).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{cause}: {error}");
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_licence_never_displaces_the_one_in_force() -> Result<()> {
    let (scenario, vendor) = (
        Scenario::new(Operator::Entitlement).await?,
        Vendor(Scratch::new()?),
    );
    let (successor, uid) = (Vendor::new().await?, namespace_uid(&scenario).await?);
    manual::run(
        "entitlement.md#Issue a licence",
        &scenario,
        vendor.0.path(),
        &[("NAMESPACE_UID", &uid)],
    )
    .await?;
    let operator = vendor
        .launch(&scenario)
        .arg(successor.flag())
        .start()
        .await?;
    scenario.wait_event(SECRET, NAME, "LicenseMissing").await?;
    wait_valid(&operator, false).await?;

    let good = fs::read_to_string(vendor.0.path().join("acme.license"))?;
    offer(&scenario, &good).await?;
    let claims = wait_state(&scenario, "Valid", Some(good.trim())).await?;
    wait_metric(
        &operator,
        "entitlement_license_expiry_timestamp_seconds",
        &[],
        claims["exp"].as_f64().unwrap(),
    )
    .await?;
    for (bad, cause) in [
        (
            Vendor::new().await?.sign(&json!({"sub": "a"})).await?,
            "none of the public keys",
        ),
        (
            vendor
                .sign(&json!({"sub": "a", "installation": "other"}))
                .await?,
            &*uid,
        ),
        (vendor.jwt("-alg none -sign", "{}").await?, "not EdDSA"),
        (
            vendor.sign(&json!({"sub": "a", "exp": 1})).await?,
            "expired at",
        ),
    ] {
        offer(&scenario, &bad).await?;
        wait_refusal(&scenario, cause).await?;
    }
    scenario.delete(SECRET, NAME).await?;
    wait_state(&scenario, "Valid", Some(good.trim())).await?;
    operator.restart().await?;
    wait_valid(&operator, true).await?;
    wait_state(&scenario, "Valid", Some(good.trim())).await?;

    let renewed = successor.run("issue --subject=acme").await?;
    offer(&scenario, &renewed).await?;
    wait_state(&scenario, "Valid", Some(&renewed)).await?;
    operator.stop().await?;
    let mark = Mark::now();
    operator.restart().await?;
    wait_valid(&operator, true).await?;
    assert_no_writes(&scenario, mark).await?;
    scenario.finish().await
}

#[tokio::test]
async fn states_change_by_the_clock_alone() -> Result<()> {
    let (scenario, vendor) = (
        Scenario::new(Operator::Entitlement).await?,
        Vendor::new().await?,
    );
    let operator = vendor
        .launch(&scenario)
        .arg("--license-grace=4s")
        .start()
        .await?;
    vendor.sign(&json!({})).await?;

    let token = vendor
        .sign(&json!({"sub": "a", "nbf": in_seconds(3), "exp": in_seconds(DAYS_30 + 7)}))
        .await?;
    offer(&scenario, &token).await?;
    for state in ["Valid", "Expiring"] {
        wait_state(&scenario, state, Some(&token)).await?;
    }
    let token = vendor
        .sign(&json!({"sub": "a", "exp": in_seconds(5)}))
        .await?;
    offer(&scenario, &token).await?;
    wait_state(&scenario, "Grace", Some(&token)).await?;
    assert_eq!(wait_state(&scenario, "Expired", None).await?["sub"], "a");
    scenario.wait_event(SECRET, NAME, "LicenseExpired").await?;
    wait_valid(&operator, false).await?;
    scenario.finish().await
}

#[tokio::test]
async fn an_older_licence_does_not_shorten_the_grace_period() -> Result<()> {
    let (scenario, vendor) = (
        Scenario::new(Operator::Entitlement).await?,
        Vendor::new().await?,
    );
    vendor
        .launch(&scenario)
        .arg("--license-grace=1h")
        .start()
        .await?;
    let token = vendor
        .sign(&json!({"sub": "a", "exp": in_seconds(-10)}))
        .await?;
    offer(&scenario, &token).await?;
    wait_state(&scenario, "Grace", Some(&token)).await?;
    offer(
        &scenario,
        &vendor
            .sign(&json!({"sub": "a", "exp": in_seconds(-3000)}))
            .await?,
    )
    .await?;
    wait_refusal(&scenario, "expired at").await?;
    wait_state(&scenario, "Grace", Some(&token)).await?;
    scenario.finish().await
}
