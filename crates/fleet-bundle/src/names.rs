//! Bundle names, and what the API server accepts as names, labels and keys.

use md5::{Digest, Md5};

/// Helm's limit for a release name.
const MAX_RELEASE_LEN: usize = 53;

/// The Bundle name for `<gitrepo>/<directory>`. It is also the Helm release's, so it must equal
/// Fleet's.
pub(crate) fn release(identity: &str) -> String {
    let is_kept = |c: char| matches!(c, 'a'..='z' | '0'..='9');
    let mut name = identity.replace('/', "-");
    if name.contains(|c| !is_kept(c) && c != '-') {
        name = format!("{name}-{}", &md5(&name)[..8]);
    }
    // Lowercase each character to exactly one, as Go does: `İ` becomes `i`.
    let name: String = name
        .chars()
        .filter_map(|c| c.to_lowercase().next())
        .collect();
    let words: Vec<_> = name
        .split(|c| !is_kept(c))
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("-");
    match name.len() {
        0 => md5(identity)[..24].to_owned(),
        1..=MAX_RELEASE_LEN => name,
        _ => format!("{}-{}", name[..47].trim_end_matches('-'), &md5(&name)[..5]),
    }
}

/// At most 63 characters: a longer name ends in a hash of the whole.
pub(crate) fn shortened(name: &str) -> String {
    if name.len() < 64 {
        return name.to_owned();
    }
    let hash = crate::json::sha256(name);
    let kept = 56 + usize::from(name.as_bytes()[56].is_ascii_alphanumeric());
    format!("{}-{}", &name[..kept], &hash[..62 - kept])
}

fn md5(text: &str) -> String {
    hex::encode(Md5::digest(text))
}

pub(crate) fn is_object_name(name: &str) -> bool {
    let is_label =
        |label: &str| is_word(label, "-") && !label.contains(|c: char| c.is_ascii_uppercase());
    name.len() <= 253 && name.split('.').all(is_label)
}

pub(crate) fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key
        .split_once('/')
        .map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_object_name) && !name.is_empty() && is_label_value(name)
}

pub(crate) fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, "-_."))
}

pub(crate) fn is_secret_key(key: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    key.len() <= 253 && key.chars().all(is_allowed) && key != "." && !key.starts_with("..")
}

/// Letters and digits, with `inner` allowed between them.
fn is_word(text: &str, inner: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_edge)
        && text.ends_with(is_edge)
        && text.chars().all(|c| is_edge(c) || inner.contains(c))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_plain_path_is_joined_with_dashes() {
        assert_eq!(release("app/charts/web"), "app-charts-web");
    }

    #[test]
    fn a_path_that_loses_characters_gains_a_hash() {
        assert_eq!(release("app/My_Dir"), "app-my-dir-16d55840");
        assert_ne!(release("app/日本"), release("app/中国"));
    }

    #[test]
    fn labels_follow_the_api_servers_rules() {
        assert!(is_label_key("example.com/Team_1") && is_label_value(""));
        for key in ["", "a b", "/a", "a/", "Example.com/a", "a/b/c", "é"] {
            assert!(!is_label_key(key), "{key}");
        }
        assert!(!is_label_value(&"a".repeat(64)) && !is_label_value("-a"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_path_gives_a_valid_release_name(path in ".{0,80}|[a-z/-]{40,70}") {
            let name = release(&path);
            prop_assert!(is_object_name(&name) && name.len() <= MAX_RELEASE_LEN, "{name}");
        }
    }
}
