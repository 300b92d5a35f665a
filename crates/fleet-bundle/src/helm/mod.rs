//! Charts that are not in the tree: which are needed, and what to do with them once they arrive.

mod address;
mod archive;
mod dependencies;
mod download;
mod ignore;
mod index;
mod lock;
mod package;
mod pin;
mod source;
mod subcharts;
mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::archive::{is_archive_name, unpack};
pub(crate) use self::dependencies::update_dependencies;
pub use self::index::{Index, Release};
pub(crate) use self::pin::Pin;
pub use self::source::ChartSource;
pub(crate) use self::source::remote_charts;
pub use self::version::VersionRange;
use crate::{Error, Place, Tree, limits};

/// The charts that the caller has downloaded.
pub type Charts = BTreeMap<ChartRequest, Chart>;

/// A chart to download, and which credentials the Bundle that needs it may use.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChartRequest {
    /// Which of the [`credential_paths`](crate::Options::credential_paths) applies, if any.
    pub credential_path: Option<String>,
    /// Where it is.
    pub source: ChartSource,
}

/// A downloaded chart.
#[derive(Clone)]
pub struct Chart {
    /// The last part of its URL, or `<name>-<version>.tgz` from a registry. From Git it is empty.
    pub file_name: String,
    /// The version that was chosen, if there was a choice.
    pub version: String,
    /// The commit from Git, or else a tree with just that one file.
    pub files: Arc<dyn Tree>,
}

/// Hands out downloaded charts, and notes those that are missing.
pub(crate) struct Supply<'a> {
    /// The entry of `credential_paths` that applies to the Bundle being built.
    pub(crate) credential_path: Option<String>,
    charts: &'a Charts,
    missing: BTreeMap<ChartRequest, Place>,
}

impl<'a> Supply<'a> {
    pub(crate) fn new(charts: &'a Charts) -> Self {
        Self {
            credential_path: None,
            charts,
            missing: BTreeMap::new(),
        }
    }

    pub(crate) fn get(
        &mut self,
        source: ChartSource,
        at: &Place,
    ) -> Result<Option<&'a Chart>, Error> {
        let request = ChartRequest {
            credential_path: self.credential_path.clone(),
            source,
        };
        let chart = self.charts.get(&request);
        if chart.is_none() {
            self.missing.entry(request).or_insert_with(|| at.clone());
            limits::CHARTS.check(self.charts.len() + self.missing.len(), || at.clone())?;
        }
        Ok(chart)
    }

    pub(crate) fn is_short(&self) -> bool {
        !self.missing.is_empty()
    }

    pub(crate) fn into_missing(self) -> BTreeMap<ChartRequest, Place> {
        self.missing
    }
}
