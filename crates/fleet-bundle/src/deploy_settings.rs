//! The service accounts and namespaces that a tree's fleet.yaml files choose, so that the caller
//! can check them against the namespace's restrictions.

use std::collections::HashSet;

use crate::budget::{Budget, if_fetched};
use crate::config::Config;
use crate::tree::Reader;
use crate::warning::Warnings;
use crate::{Bounds, Error, Options, Place, Tree, discover};

/// A value that a fleet.yaml sets, and that takes effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// What it chooses.
    pub field: SettingField,
    /// As written.
    pub value: String,
    /// Where it is written.
    pub at: Place,
}

/// What a [`Setting`] chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SettingField {
    /// `serviceAccount`.
    ServiceAccount,
    /// `namespace` or `defaultNamespace`.
    Namespace,
}

/// Lists the settings. It reads only fleet.yaml files, so it also works for a tree that Fleet's Job
/// will build.
///
/// Each value comes once, with the first place that has it.
pub fn deploy_settings(
    tree: &dyn Tree,
    options: &Options,
    bounds: Bounds,
) -> Result<Vec<Setting>, Error> {
    Budget::within(bounds, |budget| {
        let unreported = Warnings::default();
        let reader = Reader::new(tree, budget, &unreported);
        let (mut settings, mut seen) = (Vec::new(), HashSet::new());
        for source in discover::search(reader, options)?.directories.keys() {
            let scope = budget.scope();
            let config = if_fetched(Config::read(reader, source))?;
            let own = config.map(|config| of_bundle(&config, options));
            drop(scope);
            for setting in own.into_iter().flatten() {
                if seen.insert((setting.field, setting.value.clone())) {
                    let size = 2 * setting.value.len() + setting.at.path.len() + 256;
                    budget.hold(size, || setting.at.clone())?;
                    settings.push(setting);
                }
            }
        }
        Ok(settings)
    })
}

fn of_bundle(config: &Config, options: &Options) -> Vec<Setting> {
    let read = |field, name| {
        config.texts(name).map(move |(path, value)| {
            let (value, at) = (value.to_owned(), config.place(&path));
            (path, Setting { field, value, at })
        })
    };
    // The GitRepo's `serviceAccount` overrides the top-level one, but not those of targets.
    let accounts = read(SettingField::ServiceAccount, "serviceAccount")
        .filter(|(path, _)| options.service_account.is_empty() || path != "serviceAccount");
    // The GitRepo's `targetNamespace` overrides every `namespace`, so no `defaultNamespace` applies
    // either.
    let namespaces = ["namespace", "defaultNamespace"]
        .into_iter()
        .flat_map(|name| read(SettingField::Namespace, name))
        .filter(|_| options.target_namespace.is_empty());
    accounts
        .chain(namespaces)
        .map(|(_, setting)| setting)
        .collect()
}
