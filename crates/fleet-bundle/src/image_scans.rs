//! The ImageScans that a fleet.yaml asks for. Fleet's controller does the scanning.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::Config;
use crate::{Error, Options, json, names};

/// An ImageScan, which has its Bundle's namespace, labels and annotations.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[non_exhaustive]
pub struct ImageScan {
    /// Its name.
    pub name: String,
    /// Its whole spec.
    pub spec: Value,
}

/// The ImageScans of one Bundle. `bundle` is the name derived from the directory, which is used
/// even if fleet.yaml sets another.
pub(crate) fn of(
    config: &Config,
    bundle: &str,
    options: &Options,
) -> Result<Vec<ImageScan>, Error> {
    let mut scans = Vec::new();
    for (index, spec) in config.image_scans.iter().enumerate() {
        let field = format!("imageScans[{index}]");
        let problem = if json::text(spec, "image").is_empty() {
            continue;
        } else if json::text(spec, "tagName").is_empty() {
            "needs a tagName"
        } else if options.image_scans {
            let mut spec = spec.clone();
            // Fleet always writes these two.
            for (field, unset) in [("interval", json!("0s")), ("policy", json!({}))] {
                if spec[field].is_null() {
                    spec[field] = unset;
                }
            }
            spec["gitrepoName"] = options.name.as_str().into();
            let name = names::shortened(&format!("imagescan-{bundle}-{index}"));
            scans.push(ImageScan { name, spec });
            continue;
        } else {
            "would have no effect, since image scanning is off; remove it, or set IMAGESCAN_ENABLED=true"
        };
        return Err(config.place(&field).invalid(format!("{field} {problem}")));
    }
    Ok(scans)
}
