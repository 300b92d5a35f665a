//! Dependencies whose version a lock file chose.

use serde::{Deserialize, Serialize};

use super::{VersionRange, version};
use crate::budget::Budget;
use crate::content::Resource;
use crate::{Error, Place, limits, tree, yaml};

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub(crate) struct Pin {
    pub(super) name: String,
    pub(super) version: String,
    /// What Chart.yaml allows.
    pub(super) range: String,
    /// The entry in the lock file.
    pub(super) at: Place,
    pub(super) lock_file: String,
    /// The directory of the chart that depends on it, as the Bundle names it.
    pub(crate) chart: String,
}

impl Pin {
    /// Fails if the stored Bundle has a newer version than this pin. That can happen because Fleet
    /// ignores lock files. It is no error if Chart.yaml no longer allows the newer version, since
    /// the downgrade is then deliberate.
    pub(crate) fn check_downgrade(&self, live: &[Resource], budget: &Budget) -> Result<(), Error> {
        let live = self.versions_in(live, budget);
        let pinned = version::parse(&self.version);
        // Under aliases, a chart may have several versions of one dependency.
        if live.iter().any(|live| version::parse(live) == pinned) {
            return Ok(());
        }
        let range = VersionRange::parse(&self.range);
        let newest = range.and_then(|range| range.best(live.iter().map(String::as_str)));
        match newest.filter(|newest| version::parse(newest) > pinned) {
            Some(deployed) => Err(Error::Downgrade {
                at: self.at.clone(),
                name: self.name.clone(),
                pinned: self.version.clone(),
                deployed: deployed.to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// The versions of this dependency in a stored Bundle. Both archive names and the lock file are
    /// read, since a name may lack the version and `.fleetignore` may exclude the lock file.
    fn versions_in(&self, resources: &[Resource], budget: &Budget) -> Vec<String> {
        let archive = tree::join(&self.chart, &format!("charts/{}-", self.name));
        let lock = tree::join(&self.chart, &self.lock_file);
        let mut versions = Vec::new();
        for file in resources {
            let name = &file.name;
            if *name == lock {
                versions.extend(self.versions_in_lock(file, budget).unwrap_or_default());
            } else if let Some(rest) = name.strip_prefix(&archive) {
                versions.extend(rest.strip_suffix(".tgz").map(str::to_owned));
            }
        }
        versions
    }

    fn versions_in_lock(&self, file: &Resource, budget: &Budget) -> Option<Vec<String>> {
        let _scope = budget.scope();
        let text = file.decode(limits::SETTINGS_FILE)?;
        let lock = yaml::parse(&text, "", budget).ok()?;
        let entries = lock.get("dependencies")?.items().iter();
        let own = entries.filter(|entry| entry.text("name") == self.name);
        Some(own.map(|entry| entry.text("version")).collect())
    }
}
