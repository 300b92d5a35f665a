//! Credentials for Git servers.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use crate::Error;
use crate::fingerprint::Fingerprint;

/// Four times the PEM form of a 16,384-bit RSA key.
const MAX_SECRET_BYTES: usize = 64 * 1024;

const LINE_END: [char; 2] = ['\r', '\n'];

/// A credential for a Git server. `Debug` never prints its secrets.
///
/// Keys are parsed when they are used, so a bad one fails the lookup.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Credential {
    /// Nothing, beyond any user and password in an HTTP(S) URL.
    #[default]
    Anonymous,
    /// See [`Credential::basic`].
    Basic(Password),
    /// See [`Credential::ssh_key`].
    SshKey(SshKey),
    /// See [`Credential::github_app`].
    GitHubApp(GitHubApp),
}

impl Credential {
    /// HTTP basic authentication. With an empty `username`, `password` is sent as the user name,
    /// which is how hosts take a bare token. A final line break, as from a file, is left out.
    pub fn basic(username: impl Into<String>, password: impl Into<String>) -> Self {
        let (username, password) = (username.into(), password.into());
        Self::Basic(if username.trim_end_matches(LINE_END).is_empty() {
            Password::new(password, String::new())
        } else {
            Password::new(username, password)
        })
    }

    /// An Ed25519, ECDSA or RSA key with no passphrase, in OpenSSH's format or PEM.
    pub fn ssh_key(private_key: impl Into<String>) -> Self {
        Self::SshKey(SshKey(private_key.into().into()))
    }

    /// An installation of a GitHub App, whose tokens come from the API of the remote's host.
    pub fn github_app(
        app_id: impl Into<String>,
        installation_id: impl Into<String>,
        private_key: impl Into<String>,
    ) -> Self {
        Self::GitHubApp(GitHubApp {
            app_id: app_id.into(),
            installation_id: installation_id.into(),
            private_key: private_key.into().into(),
        })
    }

    /// Hides this credential in `text`. Only a password is sent to the server, so only a password
    /// can be echoed back and needs hiding.
    pub fn hide_in(&self, text: &str) -> String {
        match self {
            Self::Basic(password) => password.hide_in(text),
            _ => text.to_owned(),
        }
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        match self {
            Self::Anonymous => Fingerprint::of(&[]),
            Self::Basic(password) => password.fingerprint(),
            Self::SshKey(key) => Fingerprint::of(&[b"ssh", bytes(&key.0)]),
            Self::GitHubApp(app) => app.fingerprint(),
        }
    }

    pub(crate) fn check_size(&self) -> Result<(), Error> {
        let size = match self {
            Self::Anonymous => 0,
            Self::Basic(basic) => bytes(&basic.username).len() + bytes(&basic.password).len(),
            Self::SshKey(key) => bytes(&key.0).len(),
            Self::GitHubApp(app) => bytes(&app.private_key).len(),
        };
        if size > MAX_SECRET_BYTES {
            let detail = format!("it is over the limit of {MAX_SECRET_BYTES} bytes");
            return Err(Error::InvalidCredential(detail));
        }
        Ok(())
    }
}

/// A user name and password. Both are secret, since either can be a token.
#[derive(Clone)]
pub struct Password {
    username: SecretString,
    password: SecretString,
}

impl Password {
    pub(crate) fn new(username: String, password: String) -> Self {
        Self {
            username: username.into(),
            password: password.into(),
        }
    }

    /// Moves the user and password, if there are any, out of `url`.
    pub(crate) fn take_from(url: &mut Url) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let username = decode(url.username());
        let password = decode(url.password().unwrap_or_default());
        url.set_username("").ok()?;
        url.set_password(None).ok()?;
        (!username.is_empty() || !password.is_empty()).then(|| Self::new(username, password))
    }

    /// The value of an `Authorization` or `Proxy-Authorization` header.
    pub(crate) fn header(&self) -> Result<HeaderValue, Error> {
        secret_header(&format!("Basic {}", encoded(self.expose())))
    }

    /// The user name and the password, as they are sent.
    pub(crate) fn expose(&self) -> [&str; 2] {
        self.as_given().map(|text| text.trim_end_matches(LINE_END))
    }

    fn as_given(&self) -> [&str; 2] {
        [self.username.expose_secret(), self.password.expose_secret()]
    }

    /// Hides this credential in what a server said, in case the server repeats it.
    pub(crate) fn hide_in(&self, text: &str) -> String {
        let secret = match self.expose() {
            [token, "" | "x-oauth-basic"] => token,
            [_, password] => password,
        };
        // Also hide two variants: Fleet's Job sends the login with its trailing line break, and a
        // server may trim whitespace from the secret.
        let forms = [
            encoded(self.as_given()),
            encoded(self.expose()),
            secret.trim().into(),
        ];
        let forms = || forms.iter().filter(|form| !form.is_empty());
        let hide =
            |text: &str| forms().fold(text.to_owned(), |text, form| text.replace(form, "[hidden]"));
        let text = hide(text);
        // Servers differ in which characters they percent-encode, so decode the text rather than
        // encode the secret.
        let decoded = percent_decode_str(&text).decode_utf8_lossy();
        if decoded != text && forms().any(|form| decoded.contains(form)) {
            hide(&decoded)
        } else {
            text
        }
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&[b"basic", bytes(&self.username), bytes(&self.password)])
    }
}

fn encoded(login: [&str; 2]) -> String {
    BASE64_STANDARD.encode(login.join(":"))
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Password").finish_non_exhaustive()
    }
}

/// The text of an SSH private key.
#[derive(Clone, Debug)]
pub struct SshKey(pub(crate) SecretString);

/// An installation of a GitHub App, with the App's private key.
#[derive(Clone)]
pub struct GitHubApp {
    pub(crate) app_id: String,
    pub(crate) installation_id: String,
    pub(crate) private_key: SecretString,
}

impl GitHubApp {
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(&[
            b"github-app",
            self.app_id.as_bytes(),
            self.installation_id.as_bytes(),
            bytes(&self.private_key),
        ])
    }
}

impl fmt::Debug for GitHubApp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GitHubApp").finish_non_exhaustive()
    }
}

/// A header value that `Debug` does not show.
pub(crate) fn secret_header(value: &str) -> Result<HeaderValue, Error> {
    let mut header = HeaderValue::from_str(value)
        .map_err(|_| Error::InvalidCredential("it cannot be sent in an HTTP header".into()))?;
    header.set_sensitive(true);
    Ok(header)
}

fn bytes(secret: &SecretString) -> &[u8] {
    secret.expose_secret().as_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(credential: &Credential) -> HeaderValue {
        let Credential::Basic(password) = credential else {
            panic!("not a password");
        };
        password.header().unwrap()
    }

    #[test]
    fn a_password_without_a_user_is_sent_as_the_user() {
        assert_eq!(
            header(&Credential::basic("user", "token")),
            "Basic dXNlcjp0b2tlbg=="
        );
        assert_eq!(header(&Credential::basic("", "token")), "Basic dG9rZW46");
    }

    #[test]
    fn secrets_never_print() {
        for credential in [
            Credential::basic("s3cret", "s3cret"),
            Credential::ssh_key("s3cret"),
            Credential::github_app("s3cret", "s3cret", "s3cret"),
        ] {
            assert!(!format!("{credential:?}").contains("s3cret"));
        }
        assert!(header(&Credential::basic("a", "b")).is_sensitive());
    }

    #[test]
    fn a_repeated_secret_is_hidden_in_both_its_forms() {
        let password = Password::new("user".into(), "token".into());
        assert_eq!(
            password.hide_in("user sent token as dXNlcjp0b2tlbg=="),
            "user sent [hidden] as [hidden]"
        );
        let token = Password::new("token".into(), String::new());
        assert_eq!(token.hide_in("bad token"), "bad [hidden]");
    }

    #[test]
    fn an_oversized_secret_is_refused() {
        assert!(
            Credential::ssh_key("x".repeat(MAX_SECRET_BYTES))
                .check_size()
                .is_ok()
        );
        assert!(
            Credential::ssh_key("x".repeat(MAX_SECRET_BYTES + 1))
                .check_size()
                .is_err()
        );
    }
}
