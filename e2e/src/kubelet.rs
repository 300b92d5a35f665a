//! Runs each pod's real commands with the real `fleet`, its own mounts and its own account.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::kinds::{CONFIG_MAP, POD, SECRET};
use crate::{Api, Object, Scratch, patience, process};

/// Makes a read-only root with nothing in it but the given mounts, and runs a command there.
/// Its arguments: an empty folder, the working directory, pairs of source and target, `--`, the command.
const ENTER_CONTAINER: &str = r#"
set -e
root=$1 workdir=$2
shift 2
mount -t tmpfs root "$root"
while [ "$1" != -- ]; do
    if [ -d "$1" ]; then mkdir -p "$root$2"; else mkdir -p "$root${2%/*}"; touch "$root$2"; fi
    mount --bind "$1" "$root$2"
    shift 2
done
shift
mkdir -p "$root$workdir"
mount -o remount,bind,ro "$root"
exec unshare --root="$root" --wd="$workdir" "$@"
"#;

/// The name prefix of the token volume that the API server adds to every pod.
const TOKEN_VOLUME: &str = "kube-api-access-";

/// Serves one namespace until it is dropped.
pub struct Kubelet {
    _running: JoinSet<()>,
}

/// Runs the pods of one namespace when asked.
pub struct Node {
    api: Api,
    fleet: PathBuf,
    scratch: Scratch,
}

impl Kubelet {
    /// `fleet` is the program that every container runs.
    pub fn start(api: &Api, fleet: PathBuf) -> Result<Self> {
        let node = Node::new(api, fleet)?;
        let mut running = JoinSet::new();
        running.spawn(async move {
            let mut started = HashSet::new();
            loop {
                // A failure here shows in the test as a Job that never ends, next to this line.
                if let Err(error) = node.run_new_pods(&mut started).await {
                    eprintln!("the kubelet failed: {error:#}");
                }
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        });
        Ok(Self { _running: running })
    }
}

impl Node {
    /// `fleet` is the program that every container runs.
    pub fn new(api: &Api, fleet: PathBuf) -> Result<Self> {
        Ok(Self {
            api: api.clone(),
            fleet,
            scratch: Scratch::new()?,
        })
    }

    /// Runs a Job's containers without making a pod of them. Fails if one of them does.
    pub async fn run_job(&self, job: &Value) -> Result<()> {
        let mut pod = job["spec"]["template"].clone();
        let token = json!({"name": TOKEN_VOLUME, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"});
        for list in ["/spec/volumes", "/spec/containers/0/volumeMounts"] {
            let items = pod.pointer_mut(list).and_then(Value::as_array_mut);
            items
                .with_context(|| format!("the pod has no {list}"))?
                .push(token.clone());
        }
        let status = self.run_pod(&pod).await?;
        ensure!(
            status["phase"] == "Succeeded",
            "{} failed: {status}",
            job.name()
        );
        Ok(())
    }

    async fn run_new_pods(&self, started: &mut HashSet<String>) -> Result<()> {
        for pod in self.api.list(POD).await? {
            if started.insert(pod.text("/metadata/uid").to_owned()) {
                let status = self.run_pod(&pod).await?;
                self.api.patch_status(POD, pod.name(), status).await?;
            }
        }
        Ok(())
    }

    /// Returns the pod's final status.
    async fn run_pod(&self, pod: &Value) -> Result<Value> {
        let volumes = self.scratch.unique("volumes");
        for volume in pod.items("/spec/volumes") {
            let dir = volumes.join(volume.text("/name"));
            fs::create_dir_all(&dir)?;
            for (name, content) in self.files_of(pod, volume).await? {
                fs::write(dir.join(name), content)?;
            }
        }
        for (containers, statuses) in [
            ("/spec/initContainers", "initContainerStatuses"),
            ("/spec/containers", "containerStatuses"),
        ] {
            for container in pod.items(containers) {
                let output = self.run_container(container, &volumes).await?;
                if !output.status.success() {
                    let log = [output.stdout, output.stderr].concat();
                    let ending = json!({"exitCode": output.status.code(), "message": String::from_utf8_lossy(&log)});
                    return Ok(json!({"phase": "Failed", statuses: [{
                        "name": container["name"], "image": container["image"], "imageID": "",
                        "ready": false, "restartCount": 0, "state": {"terminated": ending},
                    }]}));
                }
            }
        }
        Ok(json!({"phase": "Succeeded"}))
    }

    async fn files_of(&self, pod: &Value, volume: &Value) -> Result<BTreeMap<String, Vec<u8>>> {
        if volume.get("emptyDir").is_some() {
            return Ok(BTreeMap::new());
        }
        if volume.text("/name").starts_with(TOKEN_VOLUME) {
            let account = pod.text("/spec/serviceAccountName");
            return Ok(BTreeMap::from([
                ("token".into(), self.api.token_for(account).await?.into()),
                ("ca.crt".into(), self.api.kubeconfig().ca.clone().into()),
                ("namespace".into(), self.api.namespace().into()),
            ]));
        }
        let (source, mut files) = if let Some(source) = volume.get("secret") {
            let secret = self.api.get(SECRET, source.text("/secretName")).await?;
            (source, decoded(&secret["data"])?)
        } else if let Some(source) = volume.get("configMap") {
            let map = self.api.get(CONFIG_MAP, source.text("/name")).await?;
            let mut files = decoded(&map["binaryData"])?;
            let texts = map["data"].as_object().into_iter().flatten();
            files.extend(texts.map(|(key, text)| (key.clone(), text.text("").into())));
            (source, files)
        } else {
            bail!("this kind of volume is not supported: {volume}");
        };
        if source.get("items").is_none() {
            return Ok(files);
        }
        let pick = |item: &Value| {
            let content = files.remove(item.text("/key"));
            let content = content.with_context(|| format!("{volume} lacks a key"))?;
            Ok((item.text("/path").to_owned(), content))
        };
        source.items("/items").iter().map(pick).collect()
    }

    async fn run_container(&self, container: &Value, volumes: &Path) -> Result<Output> {
        let root = self.scratch.unique("root");
        fs::create_dir(&root)?;
        let env = self.environment(container).await?;
        let mut command = Command::new("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", ENTER_CONTAINER])
            .args(["sh".as_ref(), root.as_os_str()])
            .arg(container["workingDir"].as_str().unwrap_or("/"))
            .args([self.fleet.as_os_str(), "/usr/bin/fleet".as_ref()])
            .args(["/dev/null", "/dev/null"]);
        for mount in container.items("/volumeMounts") {
            let source = volumes.join(mount.text("/name"));
            command
                .arg(source.join(mount.text("/subPath")))
                .arg(mount.text("/mountPath"));
        }
        let words = container.items("/command").iter();
        // Fleet 0.15's own Jobs start with this script, which only copies the output to a file.
        let words = words.filter(|word| *word != "log.sh");
        let words = words.chain(container.items("/args"));
        command
            .arg("--")
            .args(words.map(|word| expand(word.text(""), &env)))
            .env_clear()
            .envs(env);
        process::output(command, &[], patience()).await
    }

    async fn environment(&self, container: &Value) -> Result<BTreeMap<String, String>> {
        let server = url::Url::parse(&self.api.kubeconfig().server)?;
        let (host, port) = server.authority().split_once(':').context("no port")?;
        let mut env = BTreeMap::from([
            ("PATH".into(), "/usr/sbin:/usr/bin:/sbin:/bin".into()),
            ("KUBERNETES_SERVICE_HOST".into(), host.into()),
            ("KUBERNETES_SERVICE_PORT".into(), port.into()),
        ]);
        for variable in container.items("/env") {
            let value = match variable.pointer("/valueFrom/secretKeyRef") {
                Some(key) => {
                    let mut data = self.api.secret_data(key.text("/name")).await?;
                    data.remove(key.text("/key"))
                }
                None => Some(expand(variable.text("/value"), &env)),
            };
            env.extend(value.map(|value| (variable.text("/name").to_owned(), value)));
        }
        Ok(env)
    }
}

fn decoded(data: &Value) -> Result<BTreeMap<String, Vec<u8>>> {
    let entries = data.as_object().into_iter().flatten();
    entries
        .map(|(key, value)| Ok((key.clone(), BASE64_STANDARD.decode(value.text(""))?)))
        .collect()
}

/// Replaces `$(NAME)` with that variable, and `$$` with `$`, as a kubelet does.
fn expand(text: &str, env: &BTreeMap<String, String>) -> String {
    let expand_part = |part: &str| {
        env.iter().fold(part.to_owned(), |part, (name, value)| {
            part.replace(&format!("$({name})"), value)
        })
    };
    let parts: Vec<_> = text.split("$$").map(expand_part).collect();
    parts.join("$")
}
