//! Ironic itself reads the generated credentials and variables. It is large, so this test has a feature
//! of its own, and `.ci/run` has the commands.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::ironic::{self, workloads};
use e2e::kinds::{IRONIC, SECRET};
use e2e::{Object, Operator, Port, Process, Scenario, Scratch, process, web};
use http::Request;
use serde_json::json;

#[tokio::test]
async fn ironic_accepts_the_generated_password_and_refuses_it_after_a_change() -> Result<()> {
    let programs =
        std::env::var("QUINTET_IRONIC").context("set QUINTET_IRONIC to the folder of `ironic`")?;
    let plane = ironic::start_plane(&ironic::crds()?).await?;
    let scenario = Scenario::builder(Operator::Ironic)
        .on(&plane)
        .build()
        .await?;
    scenario.start().await?;
    scenario
        .create(ironic::manifest("ironic", &json!({
            // This version's image takes the RPC port as an option of Ironic's.
            "version": "34.0",
            "networking": {"rpcPort": 6199},
            "prometheusExporter": {"enabled": true, "sensorCollectionInterval": 77},
            "extraConfig": [{"group": "api", "name": "public-endpoint", "value": "https://ironic.example"}],
        })))
        .await?;
    workloads::settle(&scenario).await?;
    let name = scenario
        .get(IRONIC, "ironic")
        .await?
        .text("/spec/apiCredentialsName")
        .to_owned();
    let old = scenario.secret_data(&name).await?;

    let (scratch, port) = (scenario.scratch(), Port::reserve()?);
    scratch.write("htpasswd", &old["htpasswd"])?;
    let deployment = scenario
        .get(e2e::kinds::DEPLOYMENT, "ironic-service")
        .await?;
    let variables = deployment
        .items("/spec/template/spec/containers/0/env")
        .iter();
    let variables: Vec<_> = variables
        .map(|variable| (variable.text("/name"), variable.text("/value")))
        .filter(|(name, _)| name.starts_with("OS_"))
        .collect();
    let server = start_ironic(Path::new(&programs), scratch, &port, &variables).await?;
    assert!(
        web::get(&port.url())
            .await?
            .text()
            .contains("https://ironic.example/v1")
    );
    // At start it logs each option that it knows, with the value in force.
    let logs = server.logs();
    let names: BTreeSet<_> = variables.iter().map(|(name, _)| *name).collect();
    let expected = [
        "OS_API__PUBLIC_ENDPOINT",
        "OS_JSON_RPC__PORT",
        "OS_SENSOR_DATA__INTERVAL",
    ];
    assert_eq!(names, expected.into());
    for (name, value) in &variables {
        let option = name["OS_".len()..]
            .replace("DEFAULT__", "")
            .replace("__", ".")
            .to_lowercase();
        let line = logs
            .lines()
            .find(|line| line.contains(&format!(" {option} ")));
        assert!(
            line.is_some_and(|line| line
                .to_lowercase()
                .contains(&format!("= {}", value.to_lowercase()))),
            "{name}={value}: {line:?}"
        );
    }
    let answer = async |password: &str| -> Result<u16> {
        let login = BASE64_STANDARD.encode(format!("{}:{password}", old["username"]));
        let request = Request::get(format!("{}/v1/nodes", port.url()))
            .header("authorization", format!("Basic {login}"));
        Ok(web::Client::new()?.send(request.body("")?).await?.status)
    };
    assert_eq!(answer(&old["password"]).await?, 200);
    assert_eq!(answer("the-next-password").await?, 401);

    let change = json!({"stringData": {"password": "the-next-password"}});
    let changed = scenario.patch(SECRET, &name, change).await?;
    scenario
        .wait_for(SECRET, &name, |now| {
            now["data"]["htpasswd"] != changed["data"]["htpasswd"]
        })
        .await?;
    scratch.write("htpasswd", &scenario.secret_data(&name).await?["htpasswd"])?;
    assert_eq!(answer(&old["password"]).await?, 401);
    assert_eq!(answer("the-next-password").await?, 200);

    drop(server);
    scenario.finish().await
}

async fn start_ironic(
    programs: &Path,
    scratch: &Scratch,
    port: &Port,
    variables: &[(&str, &str)],
) -> Result<Process> {
    let config = scratch.write("ironic.conf", configuration(scratch.path(), port)?)?;
    let command = |program: &str| {
        let mut command = Command::new(programs.join(program));
        command
            .arg("--config-file")
            .arg(&config)
            .envs(variables.iter().copied());
        command
    };
    let mut create_schema = command("ironic-dbsync");
    create_schema.arg("create_schema");
    process::run_within(create_schema, e2e::patience() * 3).await?;
    let server = Process::spawn(&mut command("ironic"), scratch.unique("log"))?;
    server
        .wait_until("to answer", async || web::get(&port.url()).await?.success())
        .await?;
    Ok(server)
}

/// One process on loopback, with a file for its database and no hardware.
fn configuration(dir: &Path, port: &Port) -> Result<String> {
    let mut interfaces = String::new();
    for name in
        "bios boot console deploy firmware inspect management power raid rescue vendor".split(' ')
    {
        writeln!(interfaces, "enabled_{name}_interfaces = fake")?;
    }
    let (dir, port) = (dir.display(), port.number());
    Ok(format!(
        "[DEFAULT]
debug = true
auth_strategy = http_basic
http_basic_auth_user_file = {dir}/htpasswd
rpc_transport = none
host = localhost
my_ip = 127.0.0.1
state_path = {dir}
tempdir = {dir}
enabled_hardware_types = fake-hardware
enabled_network_interfaces = noop
enabled_storage_interfaces = noop
{interfaces}
[api]
host_ip = 127.0.0.1
port = {port}
[database]
connection = sqlite:///{dir}/ironic.db
[dhcp]
dhcp_provider = none
[oslo_concurrency]
lock_path = {dir}
"
    ))
}
