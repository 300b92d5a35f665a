//! The peers tier of `cargo xtask test`: what it needs from the folder of Fleet's programs.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use e2e::{Crds, Object, kinds, manifests};

/// The name of the test target, and of the feature of `e2e` that it is behind.
pub const TARGET: &str = "peers";
/// Tells the tests where the programs are.
pub const VARIABLE: &str = "QUINTET_PEERS";

const PROGRAMS: [&str; 3] = ["fleetcontroller", "fleetagent", "fleet"];
/// We do not ship this CRD, so its presence shows that the folder holds Fleet's own.
const CLUSTERS: &str = "clusters.fleet.cattle.io";

/// Parses `--peers`: the absolute path of a folder that holds all the programs.
pub fn folder(argument: &str) -> Result<PathBuf> {
    let dir = Path::new(argument).canonicalize()?;
    for program in PROGRAMS {
        ensure!(
            dir.join(program).is_file(),
            "it must hold {}, and {program} is missing",
            PROGRAMS.join(", ")
        );
    }
    Ok(dir)
}

/// Every CRD in a folder's YAML files. Fleet's controller needs more kinds than we ship.
pub fn crds(dir: &Path) -> Result<Crds> {
    let mut crds = manifests::read_dir(dir).context("cannot read Fleet's CRDs")?;
    crds.retain(|crd| crd["kind"] == kinds::CRD.kind);
    ensure!(
        crds.iter().any(|crd| crd.name() == CLUSTERS),
        "{} lacks the CRD {CLUSTERS}: put the crds.yaml of Fleet's chart fleet-crd there, or name its folder with --crds",
        dir.display()
    );
    Ok(crds.into_iter().fold(Crds::none(), Crds::with))
}
