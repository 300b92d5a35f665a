//! `cargo xtask image`.

pub mod oci;
pub mod system;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Args;
use e2e::{Object, Operator, Scratch, cargo, process, workspace_root};
use jiff::Timestamp;
use serde_json::Value;

use self::oci::{Image, Layer};
use crate::Selection;

/// The ELF section in which scanners look for a binary's dependencies.
const DEPENDENCIES: &[u8] = b".dep-v0";

#[derive(Args, Default)]
pub struct Options {
    /// The operators to pack [default: all]
    operators: Vec<Operator>,
    /// Put this before each name, such as registry.example.com/team
    #[arg(long, value_name = "PREFIX")]
    registry: Option<String>,
    /// The images' tag [default: the version]
    #[arg(long, value_parser = tag)]
    tag: Option<String>,
    /// Where to write the archives [default: target/images]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The CA roots to include, as PEM [default: this machine's]
    #[arg(long, value_name = "FILE")]
    ca_roots: Option<PathBuf>,
    /// The repository's address, for the label org.opencontainers.image.source
    #[arg(long, value_name = "URL")]
    source: Option<String>,
    /// Pack the unoptimised binaries that the tests use
    #[arg(long)]
    debug: bool,
}

impl Options {
    /// Every operator, unoptimised.
    pub fn for_tests(output: &Path) -> Self {
        Self {
            output: Some(output.to_owned()),
            debug: true,
            ..Self::default()
        }
    }
}

fn tag(text: &str) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte);
    ensure!(
        (1..=128).contains(&text.len())
            && !text.starts_with(['.', '-'])
            && text.bytes().all(is_allowed),
        "expected up to 128 letters, digits, `_`, `.` and `-`, with neither of the last two first"
    );
    Ok(text.to_owned())
}

/// Where the binaries came from.
struct Origin {
    created: Timestamp,
    revision: Option<String>,
}

pub async fn run(options: Options) -> Result<()> {
    ensure!(
        cfg!(target_os = "linux"),
        "an image holds this machine's libraries, so build it on Linux, or use deploy/Dockerfile"
    );
    let roots = system::ca_roots(options.ca_roots.as_deref())?;
    let origin = Origin::find().await?;
    let metadata = cargo::command(&["metadata", "--no-deps", "--format-version=1"]);
    let metadata: Value = serde_json::from_str(&process::run(metadata).await?)?;
    let target = Path::new(metadata.text("/target_directory"));
    let output = options.output.clone().unwrap_or(target.join("images"));
    fs::create_dir_all(&output).with_context(|| format!("cannot create {}", output.display()))?;

    let selection = Selection {
        only: options.operators.clone(),
    };
    if options.debug {
        cargo::build_operators(selection.operators()).await?;
    }
    for operator in selection.operators() {
        let name = operator.binary_name();
        let binary = if options.debug {
            operator.binary()?
        } else {
            // Build each operator alone. In one build, Cargo would give every binary the features
            // that only the others need.
            let mut build = cargo::command(&[
                "auditable",
                "build",
                "--release",
                "--locked",
                "--package",
                &name,
            ]);
            let auditable = e2e::programs::CARGO_AUDITABLE.path().await?;
            let path = env::var_os("PATH").unwrap_or_default();
            build.env(
                "PATH",
                env::join_paths(
                    auditable
                        .parent()
                        .map(Path::to_owned)
                        .into_iter()
                        .chain(env::split_paths(&path)),
                )?,
            );
            process::run_visibly(build).await?;
            target.join("release").join(&name)
        };
        let mut packages = metadata.items("/packages").iter();
        let package = packages.find(|package| package["name"] == *name);
        let package = package.with_context(|| format!("there is no package {name}"))?;

        let image = assemble(&options, package, &origin, &binary, &roots).await?;
        let archive = output.join(format!("{name}.tar"));
        let digest = image.write(&archive)?;
        println!("{} {}@{digest}", archive.display(), image.name);
    }
    Ok(())
}

async fn assemble(
    options: &Options,
    package: &Value,
    origin: &Origin,
    binary: &Path,
    roots: &[u8],
) -> Result<Image> {
    let (name, version) = (package.text("/name"), package.text("/version"));
    // The operators share this layer, so a node that runs several stores it once.
    let mut base = system::layer(&[binary]).await?;
    base.file(system::CA_BUNDLES[0], roots);
    let entrypoint = Path::new("/usr/local/bin").join(name);
    let mut own = Layer::default();
    let content = stripped(binary).await?;
    ensure!(
        options.debug
            || content
                .windows(DEPENDENCIES.len())
                .any(|name| name == DEPENDENCIES),
        "{name} lacks its list of dependencies"
    );
    own.executable(&entrypoint, content);

    let created = origin.created.to_string();
    let labels = [
        ("title", Some(name)),
        ("description", package["description"].as_str()),
        ("version", Some(version)),
        ("licenses", package["license"].as_str()),
        ("created", Some(&created)),
        ("revision", origin.revision.as_deref()),
        ("source", options.source.as_deref()),
    ];
    let labels: BTreeMap<_, _> = labels
        .into_iter()
        .filter_map(|(key, value)| Some((format!("org.opencontainers.image.{key}"), value?.into())))
        .collect();
    let tag = options.tag.as_deref().unwrap_or(version);
    Ok(Image {
        name: match &options.registry {
            Some(prefix) => format!("{}/{name}:{tag}", prefix.trim_end_matches('/')),
            None => format!("{name}:{tag}"),
        },
        entrypoint,
        created: origin.created,
        labels,
        layers: vec![base, own],
    })
}

/// A binary's content without its symbols.
pub async fn stripped(binary: &Path) -> Result<Vec<u8>> {
    let scratch = Scratch::new()?;
    let copy = scratch.unique("stripped");
    let mut strip = Command::new("strip");
    strip.arg("-o").arg(&copy).arg(binary);
    process::run(strip).await?;
    system::read(&copy)
}

impl Origin {
    /// The date is `SOURCE_DATE_EPOCH`, else the last commit's, else 1970: never the clock's.
    async fn find() -> Result<Self> {
        let mut git = Command::new("git");
        git.args(["log", "-1", "--no-show-signature", "--format=%H %ct"])
            .current_dir(workspace_root());
        // An unpacked source archive has no history.
        let commit = process::run(git).await.unwrap_or_default();
        let (revision, committed) = commit.trim().split_once(' ').unzip();
        let seconds = env::var("SOURCE_DATE_EPOCH").ok();
        let seconds = seconds.as_deref().or(committed).unwrap_or("0").parse();
        Ok(Self {
            created: Timestamp::from_second(
                seconds.context("SOURCE_DATE_EPOCH must be a number of seconds")?,
            )?,
            revision: revision.map(str::to_owned),
        })
    }
}
