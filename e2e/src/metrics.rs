//! Reads Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};

/// One scrape. It prints as the text that was served.
pub struct Metrics {
    text: String,
    samples: Vec<Sample>,
}

/// One line of a scrape.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The name as served, with any `_total`, `_count` or `_bucket`.
    pub name: String,
    /// The labels.
    pub labels: BTreeMap<String, String>,
    /// The value.
    pub value: f64,
}

impl Metrics {
    /// Parses a scrape.
    pub fn parse(text: &str) -> Result<Self> {
        let samples = text
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| parse_sample(line).with_context(|| format!("not a sample: {line}")))
            .collect::<Result<_>>()?;
        Ok(Self {
            text: text.to_owned(),
            samples,
        })
    }

    /// Every sample.
    pub fn all(&self) -> &[Sample] {
        &self.samples
    }

    /// The samples of this name that have at least these labels.
    pub fn samples(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let matches = |sample: &&Sample| {
            let has =
                |(key, value): &(&str, &str)| sample.labels.get(*key).is_some_and(|v| v == value);
            sample.name == name && labels.iter().all(has)
        };
        self.samples.iter().filter(matches).collect()
    }

    /// The sum of those samples, or `None` if there are none.
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let values = self
            .samples(name, labels)
            .into_iter()
            .map(|sample| sample.value);
        values.reduce(|sum, value| sum + value)
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn parse_sample(line: &str) -> Option<Sample> {
    let (name, mut rest) = line.split_at(line.find(['{', ' '])?);
    let mut labels = BTreeMap::new();
    if let Some(inside) = rest.strip_prefix('{') {
        rest = inside;
        while !rest.starts_with('}') {
            let (key, quoted) = rest.split_once('=')?;
            // A label's value is escaped as a JSON string is.
            let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            labels.insert(key.to_owned(), strings.next()?.ok()?);
            rest = quoted[strings.byte_offset()..].trim_start_matches(',');
        }
        rest = &rest[1..];
    }
    let value = rest.split_whitespace().next()?.parse().ok()?;
    Some(Sample {
        name: name.to_owned(),
        labels,
        value,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_are_selected_by_label_and_summed() {
        let text =
            "# TYPE a counter\na{x=\"1\",y=\"p,\\\"}\"} 2\na{x=\"2\"} 3\nb 1.5\nc{} 7\n# EOF\n";
        let metrics = Metrics::parse(text).unwrap();
        assert_eq!(metrics.value("a", &[]), Some(5.0));
        assert_eq!(metrics.value("a", &[("y", "p,\"}")]), Some(2.0));
        assert_eq!(metrics.value("a", &[("x", "3")]), None);
        assert_eq!(metrics.value("b", &[]), Some(1.5));
        assert_eq!(metrics.value("c", &[]), Some(7.0));
        assert!(Metrics::parse("a{x=\"1\" 2").is_err());
    }
}
