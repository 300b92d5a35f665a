//! Going from spec A to spec B gives the same children as creating B.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use e2e::ironic::{self, workloads};
use e2e::kinds::IRONIC;
use e2e::{eventually, eventually_within, patience};
use serde_json::{Value, json};

use crate::fixture::Site;

/// `QUINTET_SEED` tries another order.
const SEED: u64 = 6385;

/// Like [`workloads::settle`], with time for sixty Ironics.
async fn settle(site: &Site) -> Result<()> {
    eventually_within("every Ironic to be ready", patience() * 5, async || {
        workloads::finish_all(site).await?;
        let ironics = site.list(IRONIC).await?;
        let unready = ironics.iter().find(|ironic| !ironic::is_ready(ironic));
        ensure!(unready.is_none(), "{unready:?}");
        Ok(())
    })
    .await
}

/// Each Ironic's children, with its name left out. Jobs are skipped, because they depend on the
/// earlier specs.
async fn outcomes(site: &Site) -> Result<BTreeMap<String, Value>> {
    let mut outcomes = BTreeMap::new();
    for (name, mut children) in ironic::children(site).await? {
        children.retain(|child, _| !child.starts_with("Job "));
        // A generated Secret's username is the name too.
        if let Some(credentials) = children.get_mut("Secret CREDENTIALS") {
            credentials["data"]["username"].take();
        }
        // The digests of these generated Secrets are salted with their UIDs.
        let annotations = children.values_mut().filter_map(|child| {
            child
                .pointer_mut("/spec/template/metadata/annotations")?
                .as_object_mut()
        });
        for (key, digest) in annotations.flatten() {
            if key.starts_with("ironic.metal3.io/switch-") {
                *digest = json!("RANDOM");
            }
        }
        let text = json!(children).to_string().replace(&name, "NAME");
        outcomes.insert(name, serde_json::from_str(&text)?);
    }
    Ok(outcomes)
}

/// Replaces the whole spec, so that the credentials' name is removed too.
async fn change(site: &Site, name: &str, spec: &Value) -> Result<()> {
    let path = format!("{}/{name}", site.path(IRONIC).await?);
    let body = json!([{"op": "replace", "path": "/spec", "value": spec}]);
    site.call("PATCH", &path, "application/json-patch+json", &body)
        .await
        .map(drop)
}

/// Each known spec changes to another picked at random, then to `{}`, then back to itself. Between
/// them they set every field, so each field is added and removed.
#[tokio::test]
async fn every_change_gives_the_same_children_as_a_new_installation() -> Result<()> {
    let seed = std::env::var("QUINTET_SEED").map_or(Ok(SEED), |text| text.parse())?;
    let mut specs: Vec<_> = ironic::valid_specs()?.into_iter().collect();
    // Without a version, an Ironic keeps the one that it runs.
    for (_, spec) in specs
        .iter_mut()
        .filter(|(_, spec)| spec["version"].is_null())
    {
        spec["version"] = json!("38.0");
    }
    let name = |index: usize| format!("case-{index:02}");
    let site = Site::new().await?;
    site.start().await?;
    for (index, (_, spec)) in specs.iter().enumerate() {
        site.create(ironic::manifest(&name(index), spec)).await?;
    }
    settle(&site).await?;
    let fresh = outcomes(&site).await?;

    let empty = specs
        .iter()
        .position(|(label, _)| label == "empty")
        .unwrap();
    let mut current: Vec<_> = (0..specs.len()).collect();
    let mut random = fastrand::Rng::with_seed(seed);
    for targets in [
        shuffled(&specs, &mut random),
        vec![empty; specs.len()],
        current.clone(),
    ] {
        for (index, &target) in targets.iter().enumerate() {
            change(&site, &name(index), &specs[target].1).await?;
        }
        settle(&site).await?;
        eventually("the children of a new installation", async || {
            let found = outcomes(&site).await?;
            for (index, &target) in targets.iter().enumerate() {
                let repair = json_patch::diff(&found[&name(index)], &fresh[&name(target)]);
                let (from, to) = (&specs[current[index]].0, &specs[target].0);
                ensure!(
                    repair.is_empty(),
                    "seed {seed}: from {from} to {to} still needs {repair}"
                );
            }
            Ok(())
        })
        .await?;
        current = targets;
    }
    site.finish().await
}

/// An order of the specs in which none follows one with a different database, which is refused.
fn shuffled(specs: &[(String, Value)], random: &mut fastrand::Rng) -> Vec<usize> {
    let mut order: Vec<_> = (0..specs.len()).collect();
    let allowed = |(from, &to): (usize, &usize)| {
        let (old, new) = (&specs[from].1["database"], &specs[to].1["database"]);
        old.is_null() || new.is_null() || old == new
    };
    loop {
        random.shuffle(&mut order);
        if order.iter().enumerate().all(allowed) {
            return order;
        }
    }
}
