//! The secret path at which a receiver is served.

use aws_lc_rs::hmac;
use operator_core::Key;
use operator_core::secrets::SecretValue;

pub const PREFIX: &str = "/git-push/";

/// Git hosts store this path, so the derivation is fixed.
pub fn derive(receiver: &Key, token: &SecretValue) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, token.expose());
    let name = format!("{}/{}", receiver.namespace, receiver.name);
    format!("{PREFIX}{}", hex::encode(hmac::sign(&key, name.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_depends_on_the_tokens_exact_bytes() {
        let path = |token| derive(&Key::new("team-a", "platform"), &SecretValue::new(token));
        assert_eq!(
            path("s3cr3t-token"),
            "/git-push/a701ffb8ead6a5860c55c449dbc808f69d6a2358048d79ce21e56de18ec6232b"
        );
        assert_eq!(
            path("s3cr3t-token\n"),
            "/git-push/ef09330229fabe6eb3aef0a6b1a29910a950216e36d4018bd77e8bd6e239868a"
        );
    }
}
