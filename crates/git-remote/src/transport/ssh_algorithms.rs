//! What is offered to an SSH server, strongest first: all that Go offers by default and russh has.

use russh::client::{Config, GexParams};
use russh::{Preferred, cipher, kex, mac};

use crate::known_hosts::KnownHost;

/// The curves come before the large groups, which are as strong and a hundred times as slow.
const KEY_EXCHANGES: &[kex::Name] = &[
    kex::MLKEM768X25519_SHA256,
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP521,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP256,
    kex::DH_G18_SHA512,
    kex::DH_G17_SHA512,
    kex::DH_G16_SHA512,
    kex::DH_G15_SHA512,
    kex::DH_GEX_SHA256,
    kex::DH_G14_SHA256,
    kex::DH_G14_SHA1,
    kex::EXTENSION_SUPPORT_AS_CLIENT,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
];
const CIPHERS: &[cipher::Name] = &[
    cipher::CHACHA20_POLY1305,
    cipher::AES_256_GCM,
    cipher::AES_128_GCM,
    cipher::AES_256_CTR,
    cipher::AES_192_CTR,
    cipher::AES_128_CTR,
];
const MACS: &[mac::Name] = &[
    mac::HMAC_SHA512_ETM,
    mac::HMAC_SHA256_ETM,
    mac::HMAC_SHA512,
    mac::HMAC_SHA256,
    mac::HMAC_SHA1,
];

/// Asks first for the kinds of host key that `known` can vouch for.
pub(super) fn config(known: Option<&KnownHost>) -> Config {
    let mut preferred = Preferred {
        kex: KEY_EXCHANGES.into(),
        cipher: CIPHERS.into(),
        mac: MACS.into(),
        ..Preferred::DEFAULT
    };
    if let Some(known) = known {
        let keys = preferred.key.to_mut();
        keys.sort_by_key(|algorithm| !known.has_key_for(algorithm));
    }
    if known.is_none_or(KnownHost::has_authority) {
        preferred.host_key_certificates.clone_from(&preferred.key);
    }
    Config {
        preferred,
        // The least, the preferred and the most bits of a group that the server picks.
        gex: GexParams::new(2048, 3072, 8192).unwrap_or_default(),
        ..Config::default()
    }
}
