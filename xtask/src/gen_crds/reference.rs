//! A kind's page under `docs/api`.

use e2e::Object;
use serde_json::Value;

use super::{GENERATED, entries, plain};

const BOUNDS: [(&str, &str); 9] = [
    ("minimum", "At least {}"),
    ("maximum", "At most {}"),
    ("minLength", "Length at least {}"),
    ("maxLength", "Length at most {}"),
    ("minItems", "At least {} items"),
    ("maxItems", "At most {} items"),
    ("minProperties", "At least {} entries"),
    ("maxProperties", "At most {} entries"),
    ("pattern", "Matches `{}`"),
];

pub(super) fn page(crd: &Value) -> String {
    let mut lines = vec![
        format!("<!-- {GENERATED} -->"),
        format!("# {}", crd.text("/spec/names/kind")),
    ];
    for version in crd.items("/spec/versions") {
        let schema = &version["schema"]["openAPIV3Schema"];
        let api_version = format!("{}/{}", crd.text("/spec/group"), version.text("/name"));
        lines.push(format!(
            "\n`{api_version}`. {}\n",
            one_line(schema.text("/description"))
        ));
        lines.extend(rules(schema).iter().map(|rule| format!("- {rule}")));
        lines.push(
            "\n| Field | Type | Default | Rules | Description |\n|---|---|---|---|---|".into(),
        );
        add_rows(&mut lines, "", schema);
    }
    lines.join("\n").replace("\n\n\n", "\n\n") + "\n"
}

fn add_rows(lines: &mut Vec<String>, prefix: &str, parent: &Value) {
    for (name, field) in entries(parent, "properties") {
        let (inner, suffix) = match (field.get("items"), field.get("additionalProperties")) {
            (Some(item), _) => (item, "[]"),
            (_, Some(value)) => (value, ".*"),
            _ => (field, ""),
        };
        let mut all = rules(field);
        if parent
            .items("/required")
            .iter()
            .any(|required| required == name)
        {
            all.insert(0, "Required".into());
        }
        if !suffix.is_empty() {
            all.extend(rules(inner).iter().map(|rule| format!("Each: {rule}")));
        }
        let cells = [
            format!("`{prefix}{name}`"),
            type_of(field),
            field
                .get("default")
                .map(|default| format!("`{}`", plain(default)))
                .unwrap_or_default(),
            all.join("; "),
            field.text("/description").to_owned(),
        ];
        lines.push(format!(
            "| {} |",
            cells
                .map(|cell| one_line(&cell).replace('|', "\\|"))
                .join(" | ")
        ));
        // Kubernetes' own types, such as a container, come without descriptions and have its reference.
        if entries(inner, "properties").any(|(_, child)| child.get("description").is_some()) {
            add_rows(lines, &format!("{prefix}{name}{suffix}."), inner);
        }
    }
}

fn type_of(schema: &Value) -> String {
    match (
        schema.get("items"),
        schema.get("additionalProperties"),
        schema.text("/type"),
    ) {
        (Some(item), ..) => format!("list of {}", type_of(item)),
        (_, Some(value), _) => format!("map of {}", type_of(value)),
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        (.., "") => "any".into(),
        (.., type_) => type_.into(),
    }
}

fn rules(schema: &Value) -> Vec<String> {
    let choices = schema
        .items("/enum")
        .iter()
        .filter(|choice| !choice.is_null());
    let choices: Vec<_> = choices
        .map(|choice| format!("`{}`", plain(choice)))
        .collect();
    let choice = (!choices.is_empty()).then(|| format!("One of {}", choices.join(", ")));
    let bound = |(key, words): (&str, &str)| {
        let bound = schema.get(key)?;
        Some(
            words.replace(
                "{}",
                &bound
                    .as_f64()
                    .map_or_else(|| plain(bound), |number| number.to_string()),
            ),
        )
    };
    let checks = schema.items("/x-kubernetes-validations").iter();
    let checks = checks.map(|check| {
        let message = check.get("message");
        let message = message.map_or_else(|| format!("`{}`", check.text("/rule")), plain);
        match check.text("/fieldPath").strip_prefix('.') {
            Some(field) => format!("`{field}`: {message}"),
            None => message,
        }
    });
    choice
        .into_iter()
        .chain(BOUNDS.into_iter().filter_map(bound))
        .chain(checks)
        .collect()
}

/// Markdown would take a `<name>` outside code for HTML, and hide it.
fn one_line(text: &str) -> String {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let escape = |(index, part): (usize, &str)| {
        if index % 2 == 0 {
            part.replace('<', "&lt;")
        } else {
            part.to_owned()
        }
    };
    text.split('`')
        .enumerate()
        .map(escape)
        .collect::<Vec<_>>()
        .join("`")
}
