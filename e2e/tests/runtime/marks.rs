//! Values to plant in credentials, and a search that finds them however they were encoded.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use e2e::web::{Bytes, Request};
use parking_lot::Mutex;
use url::form_urlencoded;

/// How JSON Web Tokens start. It finds those that an operator gets or signs unseen by the test.
const ANY_JWT: [&str; 2] = ["eyJhbGciOi", "eyJ0eXAiOi"];

/// Each value, with what it stands for.
#[derive(Default)]
pub struct Marks(Mutex<Vec<(&'static str, String)>>);

impl Marks {
    /// A new value that is safe in a header and a URL.
    pub fn token(&self, what: &'static str) -> Result<String> {
        let token = e2e::random_hex(24)?;
        self.0.lock().push((what, token.clone()));
        Ok(token)
    }

    /// A new value that percent-encoding changes.
    pub fn password(&self, what: &'static str) -> Result<String> {
        Ok(format!("p@/ {}", self.token(what)?))
    }

    /// Marks a value that was made elsewhere. Each long line of a key counts by itself.
    pub fn add(&self, what: &'static str, value: &str) -> Result<()> {
        let lines = value
            .lines()
            .filter(|line| line.len() >= 24 && !line.starts_with("-----"));
        let marks: Vec<_> = lines.map(|line| (what, line.to_owned())).collect();
        ensure!(!marks.is_empty(), "the {what} is too short to search for");
        self.0.lock().extend(marks);
        Ok(())
    }

    /// Fails, naming every mark that is in one of these named texts.
    pub fn ensure_absent(&self, places: &[(&str, String)]) -> Result<()> {
        let mut needles: Vec<_> = ANY_JWT.map(|start| ("JWT", start.to_owned())).into();
        for (what, value) in self.0.lock().iter() {
            needles.extend(forms(value).into_iter().map(|form| (*what, form)));
        }
        let mut leaks = BTreeMap::new();
        let names: BTreeSet<_> = places.iter().map(|(place, _)| *place).collect();
        for place in names {
            let texts = places.iter().filter(|(name, _)| *name == place);
            let text: String = texts.map(|(_, text)| text.as_str()).collect();
            for (what, needle) in &needles {
                if text.contains(needle) {
                    let line = text.lines().find(|line| line.contains(needle));
                    let (before, _) = line
                        .and_then(|line| line.split_once(needle))
                        .unwrap_or_default();
                    let before =
                        &before[before.floor_char_boundary(before.len().saturating_sub(200))..];
                    leaks.insert(
                        format!("the {what} is in {place}, after"),
                        before.to_owned(),
                    );
                }
            }
        }
        ensure!(leaks.is_empty(), "{leaks:#?}");
        Ok(())
    }
}

/// As it is, percent-encoded, as Rust prints bytes, and in base64 at each of the three offsets.
fn forms(value: &str) -> BTreeSet<String> {
    let bytes = format!("{:?}", value.as_bytes());
    let mut forms = BTreeSet::from([value.to_owned(), bytes.trim_matches(['[', ']']).to_owned()]);
    for offset in 0..3 {
        // Only whole groups of three bytes encode the same whatever surrounds them.
        let groups = value.as_bytes()[offset..].as_chunks::<3>().0.as_flattened();
        forms.extend([
            BASE64_STANDARD.encode(groups),
            BASE64_URL_SAFE.encode(groups),
        ]);
    }
    let encoded: Vec<_> = forms.iter().map(|form| percent_encoded(form)).collect();
    forms.extend(encoded);
    forms
}

pub fn percent_encoded(text: &str) -> String {
    let form: String = form_urlencoded::byte_serialize(text.as_bytes()).collect();
    form.replace('+', "%20")
}

/// What a careless server says about a credential in this header: as sent, decoded, and encoded anew.
pub fn echo(request: &Request<Bytes>, header: &str) -> String {
    let sent = request
        .headers()
        .get(header)
        .and_then(|value| value.to_str().ok());
    let sent = sent.unwrap_or_default();
    let login = sent
        .strip_prefix("Basic ")
        .and_then(|login| BASE64_STANDARD.decode(login).ok());
    let login = String::from_utf8_lossy(&login.unwrap_or_default()).into_owned();
    format!(
        "refused {sent} for {login} at /login?as={}",
        percent_encoded(&login)
    )
}

#[test]
fn a_mark_is_found_in_every_encoding() -> Result<()> {
    let marks = Marks::default();
    let key = "a/line+of/a+key?with>odd~characters";
    marks.add("key", key)?;
    let is_found = |text: String| marks.ensure_absent(&[("the log", text)]).is_err();
    for value in [marks.password("password")?, key.to_owned()] {
        for user in ["a:", "ab:", "abc:"] {
            let login = format!("{user}{value}!");
            assert!(is_found(BASE64_STANDARD.encode(&login)));
            assert!(is_found(BASE64_URL_SAFE.encode(&login)));
            assert!(is_found(percent_encoded(&BASE64_STANDARD.encode(&login))));
            assert!(is_found(percent_encoded(&login)));
            assert!(is_found(format!("{:?}", login.as_bytes())));
            assert!(is_found(login));
        }
    }
    assert!(!is_found(e2e::random_hex(24)?));
    Ok(())
}
