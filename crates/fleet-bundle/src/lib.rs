//! Turns a checked-out tree into the Bundles that Fleet's `fleet apply` would make of it.
//!
//! It uses no API client and no network, runs nothing, and reads nothing outside the [`Tree`].
//! When it needs a chart from elsewhere, or files that the tree has yet to fetch, [`build()`] says
//! so; the caller gets them and calls again.
//!
//! ```
//! use std::time::{Duration, Instant};
//!
//! use fleet_bundle::{Bounds, Charts, MemoryTree, Options, Outcome, build};
//!
//! let mut tree = MemoryTree::default();
//! tree.add_file("web/fleet.yaml", "defaultNamespace: shop")?;
//! tree.add_file("web/service.yaml", "kind: Service")?;
//!
//! let options = Options { name: "app".into(), ..Options::default() };
//! let bounds = Bounds { bytes: 16 << 20, deadline: Instant::now() + Duration::from_secs(60) };
//! let mut bundles = Vec::new();
//! let outcome = build(&tree, &options, &Charts::new(), bounds, |bundle| Ok(bundles.push(bundle)))?;
//! assert!(matches!(outcome, Outcome::Built(_)));
//! assert_eq!(bundles[0].name, "app-web");
//! assert_eq!(bundles[0].spec["defaultNamespace"], "shop");
//! # Ok::<(), fleet_bundle::Error>(())
//! ```
//!
//! `discover` finds the directories. For each, `config` reads fleet.yaml, `values` merges values
//! files, `resources` gathers files, `helm` adds charts and `inherit` applies the GitRepo's settings.
//! What would be wrong in silence is refused, and what has no effect gets a [`Warning`].

mod budget;
mod build;
mod bundle;
mod config;
mod content;
mod deploy_settings;
mod discover;
mod empty_path;
mod error;
mod footprint;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod glob;
mod helm;
mod image_scans;
mod ineffective;
mod inherit;
mod json;
mod lfs;
pub mod limits;
mod names;
mod options;
mod resources;
mod targets;
mod tree;
mod values;
mod warning;
mod yaml;

pub use budget::Bounds;
pub use build::{Build, Outcome, build};
pub use bundle::Bundle;
pub use config::fleet_yaml_schema;
pub use content::Deployed;
pub use deploy_settings::{Setting, SettingField, deploy_settings};
pub use empty_path::EmptyPath;
pub use error::{Error, Place};
pub use footprint::Footprint;
pub use helm::{Chart, ChartRequest, ChartSource, Charts, Index, Release, VersionRange};
pub use image_scans::ImageScan;
pub use inherit::commit_label;
pub use options::{BundlePath, CorrectDrift, Options};
pub use tree::{Directory, Kind, MemoryTree, Tree};
pub use warning::Warning;

/// Makes a property test try the same cases in every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
