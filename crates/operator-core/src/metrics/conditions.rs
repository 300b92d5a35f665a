//! `quintet_resource_condition`: one series for each condition of each object.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::Key;
use crate::conditions::Finding;

/// Maps an object's kind and key to its conditions, packed into one string of `type=reason` words,
/// with `!` before one that is not true. Separate strings would take several times the memory.
type Objects = BTreeMap<(String, Key), Box<str>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct ConditionSeries(Arc<Mutex<Objects>>);

impl ConditionSeries {
    pub(crate) fn set(&self, kind: &str, object: Key, conditions: &[Finding<'_>]) {
        // A reason may come from another controller, and the encoder escapes nothing.
        let word = |text: &str| {
            text.chars()
                .filter(char::is_ascii_alphanumeric)
                .take(128)
                .collect::<String>()
        };
        let describe = |Finding {
                            type_,
                            status,
                            reason,
                            ..
                        }: &Finding<'_>| {
            format!(
                "{}{}={} ",
                if *status { "" } else { "!" },
                word(type_),
                word(reason)
            )
        };
        let (key, line) = (
            (kind.to_owned(), object),
            conditions.iter().map(describe).collect::<String>(),
        );
        match line.as_str() {
            "" => self.0.lock().remove(&key),
            line => self.0.lock().insert(key, line.into()),
        };
    }
}

impl Collector for ConditionSeries {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "1 if the condition is True, else 0";
        let mut family = encoder.encode_descriptor(
            "quintet_resource_condition",
            help,
            None,
            MetricType::Gauge,
        )?;
        for ((kind, object), line) in &*self.0.lock() {
            for (type_, reason) in line
                .split(' ')
                .filter_map(|condition| condition.split_once('='))
            {
                let labels = [
                    ("kind", kind.as_str()),
                    ("resource_namespace", &object.namespace),
                    ("resource_name", &object.name),
                    ("type", type_.trim_start_matches('!')),
                    ("reason", reason),
                ];
                family
                    .encode_family(&labels)?
                    .encode_gauge(&i64::from(!type_.starts_with('!')))?;
            }
        }
        Ok(())
    }
}
