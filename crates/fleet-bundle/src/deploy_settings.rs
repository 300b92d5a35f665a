//! The accounts and namespaces that a tree chooses, for a namespace's restrictions to judge.

use std::time::Instant;

use crate::config::Config;
use crate::error::Stop;
use crate::limits::Budget;
use crate::tree::Reader;
use crate::warning::Warnings;
use crate::{Error, Options, Place, Tree, Unsupported, discover};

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SettingField {
    /// `serviceAccount`.
    ServiceAccount,
    /// `namespace` or `defaultNamespace`.
    Namespace,
}

/// Reads only fleet.yaml files, so it serves also for a tree that Fleet's Job must build.
pub fn deploy_settings(
    tree: &dyn Tree,
    options: &Options,
    deadline: Instant,
) -> Result<Vec<Setting>, Error> {
    read(tree, options, deadline).map_err(|stop| match stop {
        Stop::Failed(error) => error,
        Stop::NeedsJob(Unsupported::Submodule(at)) => at.invalid(
            "a Git submodule cannot be checked against the namespace's restrictions; \
             leave it out of the GitRepo's paths",
        ),
        Stop::NeedsJob(other) => Place::file("").invalid(other),
    })
}

/// Fails for a mistake in a fleet.yaml, as far as the tree can be read without Fleet's Job.
pub fn check_settings(tree: &dyn Tree, options: &Options, deadline: Instant) -> Result<(), Error> {
    match read(tree, options, deadline) {
        Ok(_) | Err(Stop::NeedsJob(_)) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}

fn read(tree: &dyn Tree, options: &Options, deadline: Instant) -> Result<Vec<Setting>, Stop> {
    let (budget, unreported) = (Budget::until(deadline), Warnings::default());
    let reader = Reader::new(tree, &budget, &unreported);
    let mut settings = Vec::new();
    for source in discover::search(reader, options)?.directories.keys() {
        settings.extend(of_bundle(&Config::read(reader, source)?, options));
    }
    Ok(settings)
}

fn of_bundle(config: &Config, options: &Options) -> Vec<Setting> {
    let read = |field, name| {
        config.texts(name).map(move |(path, value)| {
            let (value, at) = (value.to_owned(), config.place(&path));
            (path, Setting { field, value, at })
        })
    };
    // The GitRepo's account replaces only the top level's.
    let accounts = read(SettingField::ServiceAccount, "serviceAccount")
        .filter(|(path, _)| options.service_account.is_empty() || path != "serviceAccount");
    // The GitRepo's namespace replaces every `namespace`, and leaves nothing to a default.
    let namespaces = ["namespace", "defaultNamespace"]
        .into_iter()
        .flat_map(|name| read(SettingField::Namespace, name))
        .filter(|_| options.target_namespace.is_empty());
    accounts
        .chain(namespaces)
        .map(|(_, setting)| setting)
        .collect()
}
