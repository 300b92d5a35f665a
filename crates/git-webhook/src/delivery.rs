//! One HTTP request from a Git host.

use std::sync::OnceLock;
use std::time::SystemTime;

use http::{HeaderMap, header::CONTENT_TYPE};
use percent_encoding::percent_decode;

use crate::buffer::body_buffer;
use crate::{Credential, Event, ParseError, Provider, VerifyError, payload, verify};

/// One HTTP request from a Git host. It has no `Debug`, since its headers may hold a secret.
pub struct Delivery<'a> {
    pub(crate) provider: Provider,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
    form_payload: OnceLock<Option<Vec<u8>>>,
}

impl<'a> Delivery<'a> {
    /// Takes the body exactly as it was received.
    pub fn new(provider: Provider, headers: &'a HeaderMap, body: &'a [u8]) -> Self {
        Self {
            provider,
            headers,
            body,
            form_payload: OnceLock::new(),
        }
    }

    /// Checks, in constant time, that the sender holds the credential.
    pub fn verify(&self, credential: Credential<'_>) -> Result<(), VerifyError> {
        verify::verify(self, credential, SystemTime::now())
    }

    /// Reads what the delivery reports. The result is only a claim until [`Self::verify`] passes.
    pub fn parse(&self) -> Result<Event, ParseError> {
        if self.provider.is_ping(self.headers) {
            return Ok(Event::Ping);
        }
        let json = self.form_payload().unwrap_or(self.body);
        payload::parse(self.provider, self.provider.event_name(self.headers), json)
    }

    /// The decoded `payload` field, if the body is a form that has one.
    pub(crate) fn form_payload(&self) -> Option<&[u8]> {
        self.form_payload
            .get_or_init(|| self.is_form().then(|| payload_field(self.body))?)
            .as_deref()
    }

    /// The content type is not signed. Were it trusted alone, a signed JSON body could be replayed
    /// as a form whose `payload` is text from a commit message.
    fn is_form(&self) -> bool {
        let media_type = self
            .headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok()?.split(';').next());
        let labelled = media_type.is_some_and(|media_type| {
            media_type
                .trim()
                .eq_ignore_ascii_case("application/x-www-form-urlencoded")
        });
        labelled && !self.body.trim_ascii_start().starts_with(b"{")
    }
}

/// Decodes to bytes, not text: Gitea signs these bytes, and a lossy conversion would change them.
fn payload_field(form: &[u8]) -> Option<Vec<u8>> {
    let encoded = form
        .split(|&byte| byte == b'&')
        .find_map(|field| field.strip_prefix(b"payload="))
        .filter(|value| !value.is_empty())?;
    let mut decoded = body_buffer(encoded.len());
    for (index, word) in encoded.split(|&byte| byte == b'+').enumerate() {
        if index > 0 {
            decoded.push(b' ');
        }
        decoded.extend(percent_decode(word));
    }
    Some(decoded)
}
