//! The node tier of `cargo xtask test`.

mod borrowed;
mod images;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::Args;
use e2e::node::{self, KUBECONFIG_VARIABLE};
use e2e::process::run_visibly;
use e2e::{cargo, progress};
use serde_json::json;

use self::borrowed::Borrowed;
use crate::image;

/// How long the tests wait, in seconds. Pods start far more slowly than processes.
const PATIENCE: &str = "180";

#[derive(Args)]
#[group(id = "node-tier")]
pub struct Options {
    /// Run the node tier instead: images and manifests on a real kubelet. Needs root and cgroup v1
    #[arg(long, conflicts_with_all = ["only", "tier", "targets", "crds"])]
    node: bool,
    /// Run the node tier on this DISPOSABLE cluster, where it installs and deletes operators and CRDs
    #[arg(long, value_name = "FILE", requires = "load_image", conflicts_with_all = ["only", "tier", "targets", "crds"])]
    kubeconfig: Option<PathBuf>,
    /// Gets each image archive as its last argument, such as "kind load image-archive"
    #[arg(long, value_name = "COMMAND", requires = "kubeconfig")]
    load_image: Option<String>,
}

impl Options {
    pub fn is_chosen(&self) -> bool {
        self.node || self.kubeconfig.is_some()
    }
}

pub async fn run(options: &Options, add_runner_args: impl Fn(&mut Command)) -> Result<()> {
    let test = async |mut cargo: Command| {
        add_runner_args(&mut cargo);
        let outcome = run_visibly(cargo).await;
        outcome.context("the node tests failed")
    };
    if let (Some(kubeconfig), Some(load)) = (&options.kubeconfig, &options.load_image) {
        let cluster = Borrowed::connect(kubeconfig).await?;
        let outcome = async {
            build().await?;
            cluster.prepare(load, &node::images_dir()).await?;
            let mut cargo = cargo_test("node");
            cargo.env(KUBECONFIG_VARIABLE, cluster.kubeconfig_file());
            test(cargo).await
        };
        return outcome.await.and(cluster.release().await);
    }

    node::ensure_possible()?;
    build().await?;
    eprintln!("==> Node tests");
    let runner = json!([built("quintet-node")?, node::images_dir()]);
    let mut cargo = cargo_test("node");
    cargo.arg(format!("--config=target.'cfg(unix)'.runner={runner}"));
    test(cargo).await?;
    test(cargo_test("node_lifetime")).await
}

/// Builds the tests, their programs and all the images.
async fn build() -> Result<()> {
    let dir = node::images_dir();
    if dir.exists() {
        fs::remove_dir_all(&dir)?;
    }
    image::run(image::Options::for_tests(&dir)).await?;
    let mut build = cargo_test("node");
    build.arg("--no-run");
    run_visibly(build).await?;
    progress::step("Packing the other images", images::write_all(&dir)).await
}

fn cargo_test(target: &str) -> Command {
    // Select the same packages as the other tiers, so that dependencies get the same features and
    // are not rebuilt.
    let mut cargo = cargo::command(&["test", "--workspace", "--features=e2e/node"]);
    // Each operator exists once in a cluster, so tests run one at a time.
    cargo.args(["--test", target]).env("RUST_TEST_THREADS", "1");
    if env::var_os("QUINTET_PATIENCE").is_none() {
        cargo.env("QUINTET_PATIENCE", PATIENCE);
    }
    cargo
}

/// One of the e2e package's programs.
fn built(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}
