//! The names that Kubernetes accepts.

/// The text is no name of the kind that was asked for.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    /// See [`dns_label`].
    #[error("expected at most 63 of a-z, 0-9 and '-', with a letter or digit at each end")]
    Label,
    /// See [`dns_subdomain`].
    #[error("expected at most 253 of a-z, 0-9, '-' and '.', with a letter or digit at each end")]
    Subdomain,
}

/// Parses the name of a namespace, or one that is also used as a label value.
pub fn dns_label(text: &str) -> Result<String, InvalidName> {
    (text.len() <= 63 && is_word(text))
        .then(|| text.into())
        .ok_or(InvalidName::Label)
}

/// Parses the name of a namespace, or the empty text that stands for all of them.
pub fn namespace_or_all(text: &str) -> Result<String, InvalidName> {
    match text {
        "" => Ok(String::new()),
        name => dns_label(name),
    }
}

/// Parses the name of an object of most kinds.
pub fn dns_subdomain(text: &str) -> Result<String, InvalidName> {
    (text.len() <= 253 && text.split('.').all(is_word))
        .then(|| text.into())
        .ok_or(InvalidName::Subdomain)
}

fn is_word(text: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.trim_matches('-') == text && text.bytes().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_subdomain_may_have_dots_or_be_long() {
        for name in ["a", "0-a", &"a".repeat(63)] {
            assert_eq!(dns_label(name).unwrap(), name);
        }
        for name in ["kube-root-ca.crt", &"a".repeat(253)] {
            assert_eq!(dns_label(name), Err(InvalidName::Label));
            assert_eq!(dns_subdomain(name).unwrap(), name);
        }
    }

    #[test]
    fn refuses_what_the_api_server_would() {
        let long = "a".repeat(254);
        for name in ["", "A", "-a", "a-", "a..b", "a/b", "a,b=c", "a b", &long] {
            assert!(dns_label(name).is_err(), "{name}");
            assert!(dns_subdomain(name).is_err(), "{name}");
        }
    }
}
