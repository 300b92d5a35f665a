//! The `htpasswd` line with which Ironic checks the API's password.

use bcrypt::HashParts;
use k8s_openapi::api::core::v1::Secret;
use operator_core::secrets::{self, SecretValue};

pub const KEY: &str = "htpasswd";

/// The bcrypt cost of new hashes. It is moderate because Ironic checks the password on every
/// request.
const COST: u32 = 10;
/// Each step doubles the work: checking a hash of cost 31 would take days.
const HIGHEST_COST: u32 = 16;
/// bcrypt ignores any bytes beyond this length.
const LONGEST_PASSWORD: usize = 72;

/// Why a Secret cannot serve as API credentials.
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it has no value under the key {0:?}")]
    Missing(&'static str),
    #[error("its username may have only letters, numbers, '-' and '_'")]
    Username,
    #[error("its password is longer than {LONGEST_PASSWORD} bytes")]
    LongPassword,
    #[error(
        "its htpasswd has a bcrypt cost above {HIGHEST_COST}; remove that key to get a new one"
    )]
    Costly,
    #[error("its password cannot be hashed")]
    Hashing(#[source] bcrypt::BcryptError),
}

/// A new `htpasswd` for the Secret, or `None` if the one it has is right. It runs bcrypt, which is
/// slow.
pub fn renewed(secret: &Secret) -> Result<Option<SecretValue>, Unusable> {
    let (username, password) = (trimmed(secret, "username")?, trimmed(secret, "password")?);
    let (username, password) = (username.expose(), password.expose());
    if let Some(line) = secrets::value(secret, KEY)
        && accepts(line.expose(), username, password)?
    {
        return Ok(None);
    }
    let username = str::from_utf8(username).map_err(|_| Unusable::Username)?;
    if !username
        .chars()
        .all(|c| c.is_alphanumeric() || c == '-' || c == '_')
    {
        return Err(Unusable::Username);
    }
    if password.len() > LONGEST_PASSWORD {
        return Err(Unusable::LongPassword);
    }
    let hash = bcrypt::hash_with_result(password, COST).map_err(Unusable::Hashing)?;
    let hash = hash.format_for_version(bcrypt::Version::TwoA);
    Ok(Some(SecretValue::new(format!("{username}:{hash}"))))
}

fn accepts(line: &[u8], username: &[u8], password: &[u8]) -> Result<bool, Unusable> {
    // `htpasswd -n` ends its line with a newline, or two.
    let hash = line
        .strip_prefix(username)
        .and_then(|rest| rest.strip_prefix(b":"))
        .and_then(|hash| str::from_utf8(hash.trim_ascii_end()).ok());
    let Some(hash) = hash else {
        return Ok(false);
    };
    if hash
        .parse()
        .is_ok_and(|parts: HashParts| parts.get_cost() > HIGHEST_COST)
    {
        return Err(Unusable::Costly);
    }
    Ok(bcrypt::verify(password, hash).unwrap_or(false))
}

/// Trims the value, because one made with `echo` ends in an unintended newline.
fn trimmed(secret: &Secret, key: &'static str) -> Result<SecretValue, Unusable> {
    let value = secrets::value(secret, key).ok_or(Unusable::Missing(key))?;
    match value.expose().trim_ascii() {
        [] => Err(Unusable::Missing(key)),
        bytes => Ok(SecretValue::new(bytes)),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn renew(username: &str, password: &str, line: &str) -> Result<Option<String>, Unusable> {
        let data = [("username", username), ("password", password), (KEY, line)];
        let data = data.map(|(key, value)| (key.to_owned(), ByteString(value.into())));
        let secret = Secret {
            data: Some(data.into()),
            ..Default::default()
        };
        Ok(renewed(&secret)?.map(|line| String::from_utf8(line.expose().into()).unwrap()))
    }

    #[test]
    fn a_line_is_made_from_the_trimmed_values_and_then_kept() {
        let line = renew(" jürgen_1\n", "pw\r\n", "").unwrap().unwrap();
        let hash = line.strip_prefix("jürgen_1:").unwrap();
        assert!(hash.starts_with("$2a$10$"), "{hash}");
        assert!(bcrypt::verify("pw", hash).unwrap());
        assert_eq!(renew("jürgen_1", "pw", &line).unwrap(), None);
        assert_eq!(
            renew("jürgen_1", "pw", &format!("{line}\n\n")).unwrap(),
            None
        );
    }

    #[test]
    fn a_line_for_other_values_is_replaced() {
        let line = format!("user:{}", bcrypt::hash("old", 4).unwrap());
        assert!(renew("user", "new", &line).unwrap().is_some());
        assert!(renew("use", "old", &line).unwrap().is_some());
        assert!(renew("user", "old", "user:{SHA}abc").unwrap().is_some());
    }

    #[test]
    fn unusable_values_are_named() {
        let problem = |username, password: &str, line: &str| {
            renew(username, password, line).unwrap_err().to_string()
        };
        assert!(problem(" \n", "pw", "").contains("\"username\""));
        assert!(problem("user", "", "").contains("\"password\""));
        assert!(problem("a:b", "pw", "").contains("only letters"));
        assert!(problem("user", &"x".repeat(73), "").contains("72 bytes"));
        let costly = format!("user:{}", bcrypt::hash("pw", 4).unwrap()).replace("$04$", "$31$");
        assert!(problem("user", "pw", &costly).contains("cost"));
        assert!(renew("user", &"x".repeat(72), "").unwrap().is_some());
    }
}
