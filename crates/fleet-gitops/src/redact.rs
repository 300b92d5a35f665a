//! Keeps the credentials in a repository's address out of messages and metrics.

/// Hides the credentials of `url` wherever `text` repeats them.
///
/// Over HTTP the user name goes too, since tokens are often given as one.
pub fn without_password(text: &str, url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else {
        return text.to_owned();
    };
    match rest.rsplit_once('@') {
        Some((user, _)) if user.contains(':') || !(scheme == "ssh" || user.contains('/')) => {
            text.replace(&format!("//{user}@"), "//***@")
        }
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_an_address_are_hidden() {
        for (url, shown) in [
            ("https://me:p@ss@host/r", "https://***@host/r"),
            ("https://me:p/ss@host/r", "https://***@host/r"),
            ("https://token@host/r", "https://***@host/r"),
            ("ssh://git:pass@host/r", "ssh://***@host/r"),
            ("ssh://git@host/r", "ssh://git@host/r"),
            ("git@host:r", "git@host:r"),
            ("https://host/@team/r", "https://host/@team/r"),
        ] {
            let message = without_password(&format!("cannot clone {url}: 401"), url);
            assert_eq!(message, format!("cannot clone {shown}: 401"));
        }
    }
}
