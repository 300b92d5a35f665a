//! The `process_*` series that Prometheus's own clients have. They need Linux's `/proc`.

use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use rustix::param::{clock_ticks_per_second, page_size};
use rustix::process::{Resource, getrlimit};

#[derive(Clone, Debug)]
pub(crate) struct ProcessSeries {
    /// In seconds since 1970.
    started: f64,
}

impl ProcessSeries {
    pub(crate) fn new() -> Self {
        Self {
            started: jiff::Timestamp::now().as_duration().as_secs_f64(),
        }
    }
}

impl Collector for ProcessSeries {
    #[expect(clippy::cast_precision_loss, reason = "every sample is a float")]
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // Skip past the second field, the program's name, which may hold spaces. Fields are
        // numbered as in proc(5).
        let fields: Vec<_> = stat
            .rsplit(") ")
            .next()
            .unwrap_or_default()
            .split(' ')
            .collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<f64>().ok();
        if let Some((user, system)) = field(14).zip(field(15)) {
            let seconds = ConstCounter::new((user + system) / clock_ticks_per_second() as f64);
            seconds.encode(encoder.encode_descriptor(
                "process_cpu_seconds",
                "CPU time",
                None,
                seconds.metric_type(),
            )?)?;
        }
        let open = fs::read_dir("/proc/self/fd")
            .ok()
            .map(|open| open.count() as f64);
        let most = getrlimit(Resource::Nofile).current.map(|most| most as f64);
        for (name, help, value) in [
            (
                "process_resident_memory_bytes",
                "Resident memory",
                field(24).map(|pages| pages * page_size() as f64),
            ),
            ("process_virtual_memory_bytes", "Virtual memory", field(23)),
            ("process_threads", "Threads", field(20)),
            ("process_open_fds", "Open file descriptors", open),
            ("process_max_fds", "The limit on those", most),
            (
                "process_start_time_seconds",
                "When it started",
                Some(self.started),
            ),
        ] {
            if let Some(gauge) = value.map(ConstGauge::new) {
                gauge.encode(encoder.encode_descriptor(
                    name,
                    help,
                    None,
                    gauge.metric_type(),
                )?)?;
            }
        }
        Ok(())
    }
}
