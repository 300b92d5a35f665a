//! A registry's `WWW-Authenticate` header.

use url::Url;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Challenge {
    Basic,
    /// Where to ask for a token.
    Bearer(Url),
}

impl Challenge {
    /// Parses the header. The token URL asks for `actions` on `repository`, and also for the scopes
    /// that the header names, since a registry behind a proxy may know the repository by another
    /// name.
    pub(crate) fn parse(header: &str, repository: &str, actions: &str) -> Option<Self> {
        let (scheme, parameters) = header.split_once(' ').unwrap_or((header, ""));
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => {
                let mut url = Url::parse(parameter(parameters, "realm")?).ok()?;
                let own = format!("repository:{repository}:{actions}");
                let named = parameter(parameters, "scope")
                    .unwrap_or_default()
                    .split_whitespace();
                url.query_pairs_mut()
                    .extend_pairs(
                        parameter(parameters, "service").map(|service| ("service", service)),
                    )
                    .extend_pairs(
                        named
                            .filter(|scope| *scope != own)
                            .map(|scope| ("scope", scope)),
                    )
                    .append_pair("scope", &own);
                Some(Self::Bearer(url))
            }
            _ => None,
        }
    }
}

/// A value from `a="b,c", d=e`.
fn parameter<'a>(mut rest: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (name, after) = rest.split_once('=')?;
        let value;
        (value, rest) = match after.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(',').unwrap_or((after, "")),
        };
        if name.trim_matches([' ', ',']).eq_ignore_ascii_case(wanted) {
            return Some(value.trim());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bearer_challenge_gives_the_token_url() {
        let header =
            r#"Bearer scope="repository:x:pull,push", Realm="https://auth.test/token",service=reg"#;
        let expected = "https://auth.test/token?service=reg&scope=repository%3Ax%3Apull%2Cpush&scope=repository%3Aa%2Fb%3Apull";
        assert_eq!(
            Challenge::parse(header, "a/b", "pull"),
            Some(Challenge::Bearer(expected.parse().unwrap()))
        );
    }

    #[test]
    fn only_basic_and_whole_bearer_challenges_are_understood() {
        assert_eq!(
            Challenge::parse(r#"BASIC realm="x""#, "a", "pull"),
            Some(Challenge::Basic)
        );
        for header in [
            "",
            "Negotiate",
            "Bearer",
            r#"Bearer realm="https://a"#,
            "Bearer realm=nowhere",
        ] {
            assert_eq!(Challenge::parse(header, "a", "pull"), None, "{header}");
        }
    }
}
