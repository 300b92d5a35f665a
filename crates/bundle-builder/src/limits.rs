//! Bounds on the time and the disk that a build takes.

use std::time::Duration;

pub(crate) const MIB: usize = 1024 * 1024;
/// For one request to a chart host or a registry.
pub(crate) const REQUEST_TIME: Duration = Duration::from_mins(2);
pub(crate) const MAX_CHART_BYTES: usize = 16 * MIB;
pub(crate) const MAX_BUILD_CHART_BYTES: usize = 128 * MIB;
