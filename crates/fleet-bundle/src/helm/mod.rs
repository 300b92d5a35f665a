//! Charts that are not in the tree: which are needed, and what to do with them once they arrive.

mod archive;
mod dependencies;
mod index;
mod lock;
mod pin;
mod source;
mod subcharts;
mod version;

use std::collections::BTreeMap;

use bytes::Bytes;

pub use self::archive::is_damaged_chart;
pub(crate) use self::archive::unpack;
pub(crate) use self::dependencies::update_dependencies;
pub use self::index::{Index, Release};
pub(crate) use self::pin::Pin;
pub use self::source::ChartSource;
pub(crate) use self::source::remote_charts;
pub use self::version::VersionRange;
use crate::error::Stop;
use crate::{Place, Unsupported, limits};

/// The charts that the caller has downloaded.
pub type Charts = BTreeMap<ChartSource, Chart>;

/// A downloaded chart.
#[derive(Clone, Debug)]
pub struct Chart {
    /// The last part of its URL, or `<name>-<version>.tgz` from a registry.
    pub file_name: String,
    /// The version that was chosen. It is empty for a [`ChartSource::Archive`].
    pub version: String,
    /// The `.tgz` file.
    pub archive: Bytes,
}

/// Hands out downloaded charts, and notes those that are missing.
pub(crate) struct Supply<'a> {
    charts: &'a Charts,
    missing: BTreeMap<ChartSource, Place>,
}

impl<'a> Supply<'a> {
    pub(crate) fn new(charts: &'a Charts) -> Self {
        Self {
            charts,
            missing: BTreeMap::new(),
        }
    }

    pub(crate) fn get(
        &mut self,
        source: ChartSource,
        at: &Place,
    ) -> Result<Option<&'a Chart>, Stop> {
        let Some(chart) = self.charts.get(&source) else {
            self.missing.entry(source).or_insert_with(|| at.clone());
            limits::CHARTS.check(self.charts.len() + self.missing.len(), || at.clone())?;
            return Ok(None);
        };
        if !archive::is_archive_name(&chart.file_name) || chart.file_name.contains('/') {
            return Err(Unsupported::ChartFormat(at.clone()).into());
        }
        Ok(Some(chart))
    }

    pub(crate) fn is_short(&self) -> bool {
        !self.missing.is_empty()
    }

    pub(crate) fn into_missing(self) -> BTreeMap<ChartSource, Place> {
        self.missing
    }
}
