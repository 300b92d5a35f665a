//! Chart.lock, with the digest that Helm would give it.

use serde_json::{Value, json};

use super::VersionRange;
use crate::yaml::{self, Node};
use crate::{Error, Place, json, limits};

/// Helm writes the present time, which would make every build differ from the last.
const GENERATED: &str = "0001-01-01T00:00:00Z";

/// One entry of a chart's `dependencies`.
pub(super) struct Dependency {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) repository: String,
    pub(super) at: Place,
    /// The other fields, which matter only to the digest, in Helm's order.
    others: Vec<(&'static str, Value)>,
}

impl Dependency {
    pub(super) fn read(node: &Node, file: &str) -> Result<Self, Error> {
        let mut others = Vec::new();
        for field in ["condition", "tags", "enabled", "import-values", "alias"] {
            let value = node.get(field).map(|node| node.to_json(file)).transpose()?;
            let is_set =
                |value: &Value| ![json!(null), json!(""), json!([]), json!(false)].contains(value);
            others.extend(value.filter(is_set).map(|value| (field, value)));
        }
        Ok(Self {
            name: node.text("name"),
            version: node.text("version"),
            repository: node.text("repository"),
            at: Place::line(file, node.line),
            others,
        })
    }

    fn to_json(&self, version: &str, others: &[(&'static str, Value)]) -> String {
        let own = [
            ("name", json!(self.name)),
            ("version", json!(version)),
            ("repository", json!(self.repository)),
        ];
        let fields = own.iter().chain(others);
        let fields: Vec<_> = fields
            .map(|(name, value)| format!("\"{name}\":{}", json::canonical(value.clone())))
            .collect();
        format!("{{{}}}", fields.join(","))
    }
}

/// The entry of `lock` that pins the chart's dependency number `index` to a version that it allows.
pub(super) fn entry<'a>(lock: &'a Node, index: usize, dependency: &Dependency) -> Option<&'a Node> {
    let range = VersionRange::parse(&dependency.version)?;
    let fits = |entry: &&Node| {
        let version = entry.text("version");
        entry.text("name") == dependency.name
            && entry.text("repository").trim_end_matches('/')
                == dependency.repository.trim_end_matches('/')
            && VersionRange::parse(&version).is_some_and(|exact| exact.is_version())
            && range.best([version.as_str()]).is_some()
    };
    // Entries have no alias, so only their order tells two uses of one chart apart.
    let entries = lock.get("dependencies")?.items();
    let others = entries.iter().take(limits::CHARTS.max);
    entries.get(index).into_iter().chain(others).find(fits)
}

/// The digest and text of the lock file that pins `dependencies` to `versions`.
pub(super) fn write(dependencies: &[Dependency], versions: &[&str]) -> (String, String) {
    let (mut declared, mut locked, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for (dependency, version) in dependencies.iter().zip(versions) {
        declared.push(dependency.to_json(&dependency.version, &dependency.others));
        locked.push(dependency.to_json(version, &[]));
        let [name, repository, version] =
            [&dependency.name, &dependency.repository, *version].map(scalar);
        entries.push(format!(
            "- name: {name}\n  repository: {repository}\n  version: {version}\n"
        ));
    }
    let digest = format!(
        "sha256:{}",
        json::sha256(&format!(
            "[[{}],[{}]]",
            declared.join(","),
            locked.join(",")
        ))
    );
    let text = format!(
        "dependencies:\n{}digest: {digest}\ngenerated: \"{GENERATED}\"\n",
        entries.concat()
    );
    (digest, text)
}

fn scalar(text: &str) -> String {
    if yaml::is_plain_text(text) {
        text.to_owned()
    } else {
        json!(text).to_string()
    }
}
