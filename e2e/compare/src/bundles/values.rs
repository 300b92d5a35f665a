//! How each side reads YAML, judged on files that are given to both as Helm values.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::cases::{MANIFEST, WITH_VALUES, case};
use super::{Rig, entries};
use crate::diff;

const OTHER_VALUE: &str = "another value";

/// Lists every file on which the two differ, and fails if both build and give other values.
pub async fn compare(rig: &Rig, folders: &[PathBuf]) -> Result<()> {
    let mut is_silent = false;
    for folder in folders {
        let mut counts = BTreeMap::<_, usize>::new();
        for path in entries(folder)? {
            let case = case("", &[MANIFEST, WITH_VALUES]).file("v.yaml", fs::read(&path)?);
            let (verdict, detail) = match rig.both(&case.checkout, &case.spec).await {
                Ok((Ok(ours), Ok(theirs))) => match diff::between(&ours, &theirs).first() {
                    None => ("the same values", None),
                    Some(difference) => (OTHER_VALUE, Some(difference.to_string())),
                },
                Ok((Err(_), Err(_))) => ("refused by both", None),
                Ok((Err(message), Ok(_))) => ("refused only here", Some(message)),
                Ok((Ok(_), Err(message))) => ("refused only by Fleet", Some(message)),
                Err(error) => return Err(error.context(path.display().to_string())),
            };
            if let Some(detail) = detail {
                println!("  {}: {verdict}: {detail}", path.display());
            }
            *counts.entry(verdict).or_default() += 1;
        }
        println!("{}: {counts:?}", folder.display());
        is_silent |= counts.contains_key(OTHER_VALUE);
    }
    ensure!(!is_silent, "some files give other values than in Fleet");
    Ok(())
}
