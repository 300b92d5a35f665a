//! The native builder builds everything, within its limits, and no GitRepo holds up another.

mod fairness;
mod rights;
mod size;
mod sources;
mod storage;

use anyhow::Result;
use e2e::Object;
use e2e::kinds::BUNDLE;

use crate::fixture::Fleet;

/// The names of a stored Bundle's files, less the directory that a chart is downloaded to.
async fn files(fleet: &Fleet, bundle: &str) -> Result<Vec<String>> {
    let bundle = fleet.get(BUNDLE, bundle).await?;
    let names = bundle.items("/spec/resources").iter().map(|file| {
        let name = file.text("/name");
        let in_chart = name
            .strip_prefix(".chart/")
            .and_then(|rest| rest.split_once('/'));
        in_chart.map_or(name, |(_, name)| name).to_owned()
    });
    Ok(names.collect())
}
