//! The images that the node tests need beside the operators', packed from local programs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use e2e::node::STAND_IN_IMAGE;
use e2e::{Object, manifests, programs, workspace_root};
use jiff::Timestamp;

use crate::image::oci::{Image, Layer};
use crate::image::{stripped, system};

/// The commands that Fleet's Job and Ironic's pod run. Each is a link to the stand-in program.
const STAND_IN_ROLES: [&str; 5] = ["curl", "fleet", "runhttpd", "runironic", "runlogwatch.sh"];
/// What Gitea's Git hooks run.
const HOOK_TOOLS: [&str; 5] = ["basename", "cat", "dirname", "env", "sh"];

pub async fn write_all(dir: &Path) -> Result<()> {
    let program = super::built("stand-in")?;
    let mut stand_in = pack(STAND_IN_IMAGE, &[&program]).await?;
    let mut roles = Layer::default();
    for role in STAND_IN_ROLES {
        roles.link(Path::new("/bin").join(role), &stand_in.entrypoint);
    }
    stand_in.layers.push(roles);
    stand_in.write(&dir.join("stand-in.tar"))?;

    // Under its published name, so that deploy/jaeger is tested as it is.
    let deployment = workspace_root().join("deploy/jaeger/deployment.yaml");
    let deployment = manifests::read_file(&deployment)?.pop();
    let deployment = deployment.context("deploy/jaeger has no Deployment")?;
    let name = deployment.text("/spec/template/spec/containers/0/image");
    let jaeger = pack(name, &[&programs::JAEGER.path().await?]).await?;
    jaeger.write(&dir.join("jaeger.tar"))?;

    let prometheus = pack("prometheus:test", &[&programs::PROMETHEUS.path().await?]).await?;
    prometheus.write(&dir.join("prometheus.tar"))?;

    let mut files = vec![programs::GITEA.path().await?, programs::GIT.path().await?];
    files.extend(HOOK_TOOLS.map(|tool| Path::new("/bin").join(tool)));
    let files: Vec<&Path> = files.iter().map(PathBuf::as_path).collect();
    let gitea = pack("gitea:test", &files).await?;
    gitea.write(&dir.join("gitea.tar")).map(drop)
}

/// An image with these programs in `/usr/bin`, of which the first is the entrypoint.
async fn pack(name: &str, programs: &[&Path]) -> Result<Image> {
    let placed =
        |program: &Path| Path::new("/usr/bin").join(program.file_name().unwrap_or_default());
    let mut layer = system::layer(programs).await?;
    for program in programs {
        layer.executable(placed(program), stripped(program).await?);
    }
    Ok(Image {
        name: name.to_owned(),
        entrypoint: placed(programs[0]),
        created: Timestamp::UNIX_EPOCH,
        labels: BTreeMap::new(),
        layers: vec![layer],
    })
}
