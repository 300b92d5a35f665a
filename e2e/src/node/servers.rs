//! The programs that make a control plane into a cluster.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{ADDRESS, BRIDGE, NAME, POD_RANGE, SERVICE_RANGE, STAND_IN_IMAGE};
use crate::control_plane::ExtraFlags;
use crate::programs::{self, Program, debian};
use crate::{ControlPlane, Crds, Kind, Object, Operator, Process, process, web};

const NODE: Kind = Kind::new("v1", "Node");
const PROXY_HEALTH: &str = "127.0.0.1:10256";

/// The container runtime, `iptables`, and the libraries that a small system lacks for them.
const DEBIAN_PACKAGES: &[&str] = &[
    "containerd",
    "containernetworking-plugins",
    "iptables",
    "libmnl0",
    "libnetfilter-conntrack3",
    "libnfnetlink0",
    "libnftnl11",
    "libseccomp2",
    "libxtables12",
    "runc",
];

/// Fetches all that the node and its tests run, while there is still a network.
pub(super) async fn fetch() -> Result<()> {
    for program in [
        programs::COREDNS,
        programs::ETCD,
        programs::GIT,
        programs::HELM,
        programs::KUBECTL,
        programs::KUBELET,
        programs::KUBE_APISERVER,
        programs::KUBE_CONTROLLER_MANAGER,
        programs::KUBE_PROXY,
        programs::KUBE_SCHEDULER,
    ] {
        program.path().await?;
    }
    debian::unpack(DEBIAN_PACKAGES).await.map(drop)
}

pub(super) struct Node {
    processes: Vec<Process>,
    plane: ControlPlane,
}

impl Node {
    /// Returns once the node takes pods and has every archive in `images`.
    pub(super) async fn start(dir: &Path, images: &Path) -> Result<Self> {
        let tools = Tools::prepare(dir).await?;
        let (containerd, plane) = tokio::try_join!(tools.containerd(images), control_plane())?;
        let api = plane.admin()?;
        let kubeconfig = plane.kubeconfig_file();

        let scheduler = tools.scheduler(&kubeconfig).await?;
        let coredns = tools.coredns(&kubeconfig).await?;
        let kubelet = tools.kubelet(&kubeconfig).await?;
        let takes_pods = async || {
            let node = api.get(NODE, NAME).await?;
            let (ready, taints) = (node.condition("Ready"), node.items("/spec/taints"));
            ensure!(ready["status"] == "True", "{ready}");
            ensure!(taints.is_empty(), "{taints:?}");
            Ok(())
        };
        kubelet.wait_until("to take pods", takes_pods).await?;
        let proxy = tools.proxy(&kubeconfig).await?;
        let health = format!("http://{PROXY_HEALTH}/healthz");
        let healthy = async || web::get(&health).await?.success();
        proxy.wait_until("to be healthy", healthy).await?;

        let processes = vec![proxy, kubelet, coredns, scheduler, containerd];
        Ok(Self { processes, plane })
    }

    pub(super) fn kubeconfig_file(&self) -> PathBuf {
        self.plane.kubeconfig_file()
    }

    pub(super) fn ensure_running(&self) -> Result<()> {
        self.plane.ensure_running()?;
        self.processes.iter().try_for_each(Process::ensure_running)
    }
}

async fn control_plane() -> Result<ControlPlane> {
    let flags = ExtraFlags {
        api_server: &[
            // Every address of the private network namespace.
            "--bind-address=0.0.0.0",
            &format!("--advertise-address={ADDRESS}"),
            &format!("--service-cluster-ip-range={SERVICE_RANGE}"),
            "--endpoint-reconciler-type=lease",
            "--kubelet-preferred-address-types=InternalIP",
        ],
        controller_manager: &[],
    };
    ControlPlane::start_with(&Crds::plain(Operator::ALL)?, flags).await
}

/// Configures and starts the servers.
struct Tools<'a> {
    dir: &'a Path,
    debian: PathBuf,
}

impl<'a> Tools<'a> {
    async fn prepare(dir: &'a Path) -> Result<Self> {
        let debian = debian::unpack(DEBIAN_PACKAGES).await?;
        // Installing the package would have made these links.
        fs::create_dir(dir.join("bin"))?;
        for family in ["iptables", "ip6tables"] {
            for suffix in ["", "-save", "-restore"] {
                let link = dir.join(format!("bin/{family}{suffix}"));
                symlink(debian.join("usr/sbin/xtables-nft-multi"), link)?;
            }
        }
        Ok(Self { dir, debian })
    }

    /// A command that finds Debian's programs, as do those that it starts.
    fn command(&self, program: &Path) -> Result<Command> {
        let libraries = format!("usr/lib/{}-linux-gnu", env::consts::ARCH);
        let path = [
            self.dir.join("bin"),
            self.debian.join("usr/bin"),
            self.debian.join("usr/sbin"),
        ];
        let system = env::split_paths("/usr/sbin:/usr/bin:/sbin:/bin");
        let mut command = Command::new(program);
        command
            .current_dir(self.dir)
            .env_clear()
            .env("PATH", env::join_paths(path.into_iter().chain(system))?)
            .env("TMPDIR", self.dir)
            .env("LD_LIBRARY_PATH", self.debian.join(&libraries))
            .env(
                "XTABLES_LIBDIR",
                self.debian.join(libraries).join("xtables"),
            );
        Ok(command)
    }

    fn spawn(&self, program: &Path, args: &[&str]) -> Result<Process> {
        let name = program.file_name().unwrap_or_default();
        let log = self.dir.join(name).with_extension("log");
        Process::spawn(self.command(program)?.args(args), log)
    }

    async fn serve(&self, program: Program, args: &[&str]) -> Result<Process> {
        self.spawn(&program.path().await?, args)
    }

    fn write(&self, name: &str, content: &impl ToString) -> Result<()> {
        Ok(fs::write(self.dir.join(name), content.to_string())?)
    }

    async fn containerd(&self, images: &Path) -> Result<Process> {
        let (dir, debian) = (self.dir.display(), self.debian.display());
        let unused = ["aufs", "btrfs", "devmapper", "zfs"]
            .map(|name| format!(r#""io.containerd.snapshotter.v1.{name}""#))
            .join(", ");
        let config = format!(
            r#"version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt", {unused}]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{STAND_IN_IMAGE}"
            restrict_oom_score_adj = true
            disable_apparmor = true
            [plugins."io.containerd.grpc.v1.cri".cni]
            bin_dir = "{debian}/usr/lib/cni"
            conf_dir = "{dir}/cni"
            "#
        );
        self.write("containerd.toml", &config)?;
        fs::create_dir(self.dir.join("cni"))?;
        self.write("cni/pods.conflist", &pod_network())?;

        let bin = self.debian.join("usr/bin");
        let containerd = self.spawn(&bin.join("containerd"), &["--config=containerd.toml"])?;
        let ctr = async |args: &[&str]| {
            let mut ctr = self.command(&bin.join("ctr"))?;
            ctr.arg("--namespace=k8s.io").args(args);
            process::run(ctr).await
        };
        containerd
            .wait_until("to answer", async || ctr(&["version"]).await)
            .await?;
        let archives = images.canonicalize().and_then(fs::read_dir);
        for archive in archives.with_context(|| format!("cannot read {}", images.display()))? {
            ctr(&["images", "import", &archive?.path().to_string_lossy()]).await?;
        }
        Ok(containerd)
    }

    async fn scheduler(&self, kubeconfig: &Path) -> Result<Process> {
        let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
        let args = [&kubeconfig, "--secure-port=0", "--leader-elect=false"];
        self.serve(programs::KUBE_SCHEDULER, &args).await
    }

    /// It forwards nothing, so only the cluster's own names resolve.
    async fn coredns(&self, kubeconfig: &Path) -> Result<Process> {
        let config = format!(
            ".:53 {{
                bind {ADDRESS}
                errors
                kubernetes cluster.local in-addr.arpa {{
                    kubeconfig {} local
                }}
            }}",
            kubeconfig.display()
        );
        self.write("Corefile", &config)?;
        self.serve(programs::COREDNS, &["-conf=Corefile"]).await
    }

    async fn kubelet(&self, kubeconfig: &Path) -> Result<Process> {
        let config = json!({
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": ADDRESS,
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            // Only the API server and the tests' own pods can reach it.
            "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupDriver": "cgroupfs",
            "failCgroupV1": false,
            "failSwapOn": false,
            "protectKernelDefaults": true,
            "oomScoreAdj": 0,
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "volumePluginDir": self.dir.join("flex"),
            // Never garbage-collect images: there is no registry to pull them from again.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "100Mi"},
        });
        self.write("kubelet.json", &config)?;
        let kubeconfig = format!("--kubeconfig={}", kubeconfig.display());
        let address = format!("--node-ip={ADDRESS}");
        let args = ["--config=kubelet.json", &kubeconfig, &address];
        self.serve(programs::KUBELET, &args).await
    }

    async fn proxy(&self, kubeconfig: &Path) -> Result<Process> {
        let config = json!({
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": kubeconfig},
            "mode": "iptables",
            "clusterCIDR": POD_RANGE,
            "nodePortAddresses": ["primary"],
            "healthzBindAddress": PROXY_HEALTH,
            "oomScoreAdj": 0,
            "iptables": {"localhostNodePorts": false},
            // Zero leaves the kernel's own limits, which are machine-wide, alone.
            "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
        });
        self.write("proxy.json", &config)?;
        self.serve(programs::KUBE_PROXY, &["--config=proxy.json"])
            .await
    }
}

/// Pods get routes to each other and to Services, and no other.
fn pod_network() -> Value {
    json!({
        "cniVersion": "1.0.0",
        "name": "pods",
        "plugins": [{
            "type": "bridge",
            "bridge": BRIDGE,
            "isGateway": true,
            "hairpinMode": true,
            "ipam": {
                "type": "host-local",
                "ranges": [[{"subnet": POD_RANGE, "gateway": ADDRESS}]],
                "routes": [{"dst": SERVICE_RANGE}],
            },
        }],
    })
}
