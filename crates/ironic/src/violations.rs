//! What is wrong with a spec, field by field.

use std::fmt;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use operator_core::text::one_line;

/// A limit on each problem's text, which may quote what the user wrote.
pub const MAX_PROBLEM_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub path: String,
    pub problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = one_line(&self.problem, MAX_PROBLEM_BYTES);
        write!(f, "{}: {problem}", self.path)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Violations(pub Vec<Violation>);

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.0.iter().map(Violation::to_string).collect();
        f.write_str(&lines.join("; "))
    }
}

impl Violations {
    pub fn concern_the_version(&self) -> bool {
        self.0.iter().any(|found| found.path == "spec.version")
    }

    /// Records a problem with a field of the spec.
    pub fn add(&mut self, field: &str, problem: impl Into<String>) {
        self.0.push(Violation {
            path: format!("spec.{field}"),
            problem: problem.into(),
        });
    }

    pub fn add_if(&mut self, broken: bool, field: &str, problem: &str) {
        if broken {
            self.add(field, problem);
        }
    }

    pub fn within(&mut self, field: &str, value: i32, range: RangeInclusive<i32>) {
        if !range.contains(&value) {
            let (least, most) = range.into_inner();
            self.add(field, format!("must be from {least} to {most}"));
        }
    }

    pub fn address(&mut self, field: &str, text: &str) -> Option<IpAddr> {
        let address = text.parse().ok();
        if address.is_none() {
            self.add(field, format!("{text:?} is not an IP address"));
        }
        address
    }

    pub fn optional_address(&mut self, field: &str, text: &str) -> Option<IpAddr> {
        if text.is_empty() {
            return None;
        }
        self.address(field, text)
    }
}
