//! Text that must reach a container as it was written.

/// Escapes text for a container's `env` value, `command` or `args`.
///
/// There the kubelet replaces `$(NAME)` with a variable, which may hold a Secret, and `$$` with
/// `$`. Any other `$` is left alone, so that a pod template changes only where it has to.
pub fn literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        escaped.push(character);
        if character == '$'
            && (text[..index].ends_with('$') || text[index + 1..].starts_with(['$', '(']))
        {
            escaped.push('$');
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// What the kubelet makes of `text` if every variable exists.
    fn expand(text: &str) -> String {
        let Some((before, after)) = text.split_once('$') else {
            return text.to_owned();
        };
        let reference = after.split_once(')').filter(|_| after.starts_with('('));
        match (after.strip_prefix('$'), reference) {
            (None, Some((_, rest))) => format!("{before}VALUE{}", expand(rest)),
            (rest, _) => format!("{before}${}", expand(rest.unwrap_or(after))),
        }
    }

    #[test]
    fn only_what_the_kubelet_would_rewrite_is_escaped() {
        assert_eq!(expand("pa$$word $(A)"), "pa$word VALUE");
        assert_eq!(literal("pa$$word $(A)"), "pa$$$$word $$(A)");
        assert_eq!(literal("$hooks,${mac},é$"), "$hooks,${mac},é$");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_arrives_as_written(text in "[$$$()aé]{0,12}") {
            prop_assert_eq!(expand(&literal(&text)), text);
        }
    }
}
