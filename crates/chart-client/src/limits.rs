//! Bounds on the time and memory that downloads take.

use std::time::Duration;

pub(crate) const MIB: usize = 1024 * 1024;
/// For one stretch of computing: reading the tree once, or parsing an index.
pub(crate) const COMPUTE_TIME: Duration = Duration::from_mins(1);
/// For a whole build, downloads included.
pub(crate) const BUILD_TIME: Duration = Duration::from_mins(5);
pub(crate) const MAX_CHART_BYTES: usize = 16 * MIB;
/// All the charts of one build are in memory together.
pub(crate) const MAX_BUILD_CHART_BYTES: usize = 128 * MIB;
/// A download that grows past this waits for a permit, so that few large ones are in memory at once.
pub(crate) const LARGE_DOWNLOAD_BYTES: usize = 4 * MIB;
pub(crate) const LARGE_DOWNLOADS_AT_ONCE: usize = 2;
pub(crate) const CHART_CACHE_BYTES: usize = 32 * MIB;
pub(crate) const INDEX_CACHE_BYTES: usize = 16 * MIB;
