//! Real etcd, API server and controller manager on loopback. There is no node, so pods never run.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::pki::Authority;
use crate::{
    Api, Crds, Kubeconfig, Port, Process, Scratch, Signal, eventually, kinds, programs, random_hex,
    web,
};

/// Names the folder of the control plane that `cargo xtask test` shares between test binaries.
pub const SHARED_VARIABLE: &str = "QUINTET_CONTROL_PLANE";

const ADMIN_KUBECONFIG: &str = "admin.kubeconfig";
/// With Go's default settings, garbage collection takes a large part of the servers' CPU time.
const GO_SETTINGS: [(&str, &str); 2] = [("GOGC", "400"), ("GOMEMLIMIT", "3GiB")];
const AUDIT_LOG: &str = "audit.log";

/// A control plane. It stops when the last clone of the one that started it is dropped.
#[derive(Clone)]
pub struct ControlPlane {
    dir: PathBuf,
    admin: Kubeconfig,
    servers: Option<Arc<Servers>>,
}

/// Extra flags for [`ControlPlane::start_with`]. They come last, so they win.
#[derive(Clone, Copy, Default)]
pub struct ExtraFlags<'a> {
    /// For `kube-apiserver`.
    pub api_server: &'a [&'a str],
    /// For `kube-controller-manager`, such as `--controllers=*,-deployment-controller`.
    pub controller_manager: &'a [&'a str],
}

struct Servers {
    /// The controller manager, the API server and etcd, in the order of stopping.
    processes: Mutex<[Process; 3]>,
    ports: [Port; 3],
    api_server_flags: Vec<String>,
    _scratch: Scratch,
}

impl ControlPlane {
    /// The one that `cargo xtask test` started.
    pub fn shared() -> Result<Self> {
        let dir = std::env::var_os(SHARED_VARIABLE).map(PathBuf::from).context(
            "this test needs a control plane and fresh binaries: run `cargo xtask test [FILTER]`",
        )?;
        let admin = Kubeconfig::parse(&fs::read_to_string(dir.join(ADMIN_KUBECONFIG))?)?;
        Ok(Self {
            dir,
            admin,
            servers: None,
        })
    }

    /// Starts a new one. It costs about 10 s of CPU, so share one where a namespace isolates
    /// enough.
    pub async fn start(crds: &Crds) -> Result<Self> {
        Self::start_with(crds, ExtraFlags::default()).await
    }

    /// [`Self::start`], with extra flags.
    pub async fn start_with(crds: &Crds, flags: ExtraFlags<'_>) -> Result<Self> {
        Box::pin(Self::boot(crds, flags)).await
    }

    async fn boot(crds: &Crds, flags: ExtraFlags<'_>) -> Result<Self> {
        let scratch = Scratch::new()?;
        let dir = scratch.path().to_owned();
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [api_port, etcd_port, peer_port] = &ports;
        let admin = write_configuration(&scratch, api_port)?;
        let api = Api::new(admin.clone())?;

        let etcd = start_etcd(&dir, etcd_port, peer_port).await?;
        let api_server_flags: Vec<_> = flags.api_server.iter().map(ToString::to_string).collect();
        let api_server = start_api_server(&dir, api_port, etcd_port, &api_server_flags).await?;
        wait_ready(&api_server, &api).await?;

        // Install the CRDs before the controller manager starts, since its garbage collector looks
        // for new kinds only every 30 s.
        crds.install(&api).await?;
        let manager = start_controller_manager(&dir, flags.controller_manager).await?;
        let working = async || {
            api.get(kinds::SERVICE_ACCOUNT, "default").await?;
            api.get(kinds::CONFIG_MAP, "kube-root-ca.crt").await
        };
        manager
            .wait_until("to start its controllers", working)
            .await?;

        let servers = Servers {
            processes: Mutex::new([manager, api_server, etcd]),
            ports,
            api_server_flags,
            _scratch: scratch,
        };
        Ok(Self {
            dir,
            admin,
            servers: Some(Arc::new(servers)),
        })
    }

    /// A new client with every right, in the namespace `default`.
    pub fn admin(&self) -> Result<Api> {
        Api::new(self.admin.clone())
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig_file(&self) -> PathBuf {
        self.dir.join(ADMIN_KUBECONFIG)
    }

    /// The folder of its certificates, data and logs.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Fails, with its last output, if a server that this process started has ended.
    pub fn ensure_running(&self) -> Result<()> {
        let mut servers = self.servers.iter();
        servers.try_for_each(|servers| {
            servers
                .processes
                .lock()
                .iter()
                .try_for_each(Process::ensure_running)
        })
    }

    /// Kills the API server of a plane that this process started, and starts it again.
    pub async fn restart_api_server(&self) -> Result<()> {
        let servers = self
            .servers
            .as_ref()
            .context("the shared plane is not ours to restart")?;
        let [api_port, etcd_port, _] = &servers.ports;
        servers.processes.lock()[1].signal(Signal::KILL)?;
        let ended = async || servers.processes.lock()[1].exit_status().context("it runs");
        eventually("the API server to end", ended).await?;

        let api_server =
            start_api_server(&self.dir, api_port, etcd_port, &servers.api_server_flags).await?;
        wait_ready(&api_server, &self.admin()?).await?;
        servers.processes.lock()[1] = api_server;
        Ok(())
    }

    /// The file in which the API server records every request.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.join(AUDIT_LOG)
    }
}

/// Writes the files that the servers' flags name, and returns the administrator's access.
fn write_configuration(scratch: &Scratch, api_port: &Port) -> Result<Kubeconfig> {
    let authority = Authority::new()?;
    // On the test node, pods reach the API server at the first Service address.
    let serving = authority.issue(&[
        "127.0.0.1",
        "localhost",
        "10.96.0.1",
        "kubernetes.default.svc",
    ])?;
    scratch.write("ca.crt", authority.certificate())?;
    scratch.write("serving.crt", serving.certificate)?;
    scratch.write("serving.key", serving.key)?;
    let signer = rcgen::KeyPair::generate()?;
    scratch.write("tokens.key", signer.serialize_pem())?;
    scratch.write("tokens.pub", signer.public_key_pem())?;

    let admin = Kubeconfig {
        server: format!("https://{api_port}"),
        ca: authority.certificate(),
        token: random_hex(32)?,
        namespace: "default".to_owned(),
    };
    let manager = Kubeconfig {
        token: random_hex(32)?,
        ..admin.clone()
    };
    scratch.write(ADMIN_KUBECONFIG, admin.to_file_content())?;
    scratch.write("manager.kubeconfig", manager.to_file_content())?;
    let users = format!(
        "{},admin,admin,system:masters\n{},system:kube-controller-manager,manager\n",
        admin.token, manager.token
    );
    scratch.write("users.csv", users)?;

    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "None", "userGroups": ["system:serviceaccounts:kube-system"]},
            {"level": "Request", "userGroups": ["system:serviceaccounts"], "namespaces": [crate::RECORDED_NAMESPACE]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
        ],
    });
    scratch.write("audit-policy.json", policy.to_string())?;
    Ok(admin)
}

async fn start_etcd(dir: &Path, client: &Port, peer: &Port) -> Result<Process> {
    let (client, peer) = (client.url(), peer.url());
    let mut command = programs::ETCD.command().await?;
    command
        .current_dir(dir)
        .envs(GO_SETTINGS)
        .args([
            "--name=local",
            "--data-dir=etcd",
            "--logger=zap",
            "--log-level=warn",
        ])
        .args(["--unsafe-no-fsync", "--watch-progress-notify-interval=5s"])
        .args([
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ])
        .args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
        ])
        .arg(format!("--initial-cluster=local={peer}"));
    let etcd = Process::spawn(&mut command, dir.join("etcd.log"))?;
    let health = format!("{client}/health");
    etcd.wait_until("to be healthy", async || web::get(&health).await?.success())
        .await?;
    Ok(etcd)
}

async fn start_api_server(
    dir: &Path,
    port: &Port,
    etcd: &Port,
    extra: &[String],
) -> Result<Process> {
    let mut command = programs::KUBE_APISERVER.command().await?;
    command
        .current_dir(dir)
        .envs(GO_SETTINGS)
        .arg(format!("--etcd-servers={}", etcd.url()))
        .arg(format!("--secure-port={}", port.number()))
        .arg(format!("--audit-log-path={AUDIT_LOG}"))
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=serving.crt",
            "--tls-private-key-file=serving.key",
            "--token-auth-file=users.csv",
            "--authorization-mode=RBAC",
            // Stricter than most clusters, as OpenShift is: `blockOwnerDeletion` needs a right.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
            "--service-account-key-file=tokens.pub",
            "--service-account-signing-key-file=tokens.key",
            "--audit-policy-file=audit-policy.json",
            // In megabytes. The log is read by offset, so it must not rotate.
            "--audit-log-maxsize=100000",
            "--profiling=false",
        ]);
    Process::spawn(command.args(extra), dir.join("kube-apiserver.log"))
}

async fn wait_ready(api_server: &Process, api: &Api) -> Result<()> {
    let ready = async || {
        api.send("GET", "/readyz", "", &Value::Null)
            .await?
            .success()
    };
    api_server.wait_until("to be ready", ready).await.map(drop)
}

async fn start_controller_manager(dir: &Path, extra: &[&str]) -> Result<Process> {
    let mut command = programs::KUBE_CONTROLLER_MANAGER.command().await?;
    command.current_dir(dir).args([
        "--kubeconfig=manager.kubeconfig",
        "--secure-port=0",
        "--leader-elect=false",
        "--use-service-account-credentials",
        "--service-account-private-key-file=tokens.key",
        "--root-ca-file=ca.crt",
        "--flex-volume-plugin-dir=flex",
        "--kube-api-qps=200",
        "--kube-api-burst=400",
    ]);
    Process::spawn(command.args(extra), dir.join("kube-controller-manager.log"))
}
