use std::time::SystemTime;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use git_webhook::{Credential, Delivery, Provider, VerifyError};

use crate::{FORM, TOKEN, form, headers, signature};

const BODY: &[u8] = br#"{"repository":"https://github.com/acme/platform","branch":"main"}"#;
const SIGNATURE: &str = "9e1640f3c73b2b20b0c789c070a4ed0ca23283152fa60e5388e353a8167877f8";

const HMAC_SCHEMES: [(Provider, &str, &str); 6] = [
    (Provider::GitHub, "X-Hub-Signature-256", "sha256="),
    (Provider::Gitea, "X-Gitea-Signature", ""),
    (Provider::Gogs, "X-Gogs-Signature", ""),
    (Provider::BitbucketCloud, "X-Hub-Signature", "sha256="),
    (Provider::BitbucketServer, "X-Hub-Signature", "sha256="),
    (Provider::Generic, "X-Signature", "sha256="),
];

fn verify(
    provider: Provider,
    sent: &[(&str, &str)],
    body: &[u8],
    token: &[u8],
) -> Result<(), VerifyError> {
    Delivery::new(provider, &headers(sent), body).verify(Credential::Token(token))
}

#[test]
fn a_signature_is_accepted_in_either_case() {
    for (provider, header, prefix) in HMAC_SCHEMES {
        for digits in [SIGNATURE.to_owned(), SIGNATURE.to_uppercase()] {
            let sent = format!("{prefix}{digits}");
            assert_eq!(verify(provider, &[(header, &sent)], BODY, TOKEN), Ok(()));
        }
    }
    let forgejo = [("X-Forgejo-Signature", SIGNATURE)];
    assert_eq!(verify(Provider::Gitea, &forgejo, BODY, TOKEN), Ok(()));
}

#[test]
fn a_signature_binds_the_body_and_the_exact_token() {
    for (provider, header, prefix) in HMAC_SCHEMES {
        let sent = format!("{prefix}{SIGNATURE}");
        let sent = [(header, sent.as_str())];
        let wrong = Err(VerifyError::Wrong { header });
        assert_eq!(verify(provider, &sent, b"{}", TOKEN), wrong);
        assert_eq!(verify(provider, &sent, BODY, b"s3cr3t-token\n"), wrong);
    }
}

#[test]
fn a_malformed_signature_is_wrong_and_an_absent_one_is_missing() {
    for (provider, header, prefix) in HMAC_SCHEMES {
        let other_prefix = if prefix.is_empty() { "sha256=" } else { "" };
        for sent in [
            format!("{other_prefix}{SIGNATURE}"),
            format!("{prefix}{}", &SIGNATURE[..32]),
            format!("{prefix}not hex"),
            "sha256=".to_owned(),
        ] {
            let result = verify(provider, &[(header, &sent)], BODY, TOKEN);
            assert_eq!(result, Err(VerifyError::Wrong { header }), "{sent}");
        }
        let missing = Err(VerifyError::Missing { header });
        assert_eq!(verify(provider, &[], BODY, TOKEN), missing);
        assert_eq!(verify(provider, &[(header, "")], BODY, TOKEN), missing);
    }
}

#[test]
fn only_gitea_and_gogs_may_sign_the_decoded_payload_of_a_form() {
    let payload = r#"{"message": "a + b & c = 100% é"}"#;
    let body = form(payload);
    for (provider, header, prefix) in HMAC_SCHEMES {
        let accepts = |signed: &str| {
            let sent = format!("{prefix}{}", signature(signed.as_bytes()));
            verify(provider, &[FORM, (header, &sent)], body.as_bytes(), TOKEN).is_ok()
        };
        assert!(accepts(&body), "{provider:?}");
        let signs_payload = matches!(provider, Provider::Gitea | Provider::Gogs);
        assert_eq!(accepts(payload), signs_payload, "{provider:?}");
    }
}

#[test]
fn a_plain_gitlab_token_works_beside_the_signing_headers() {
    let header = "X-Gitlab-Token";
    let mut sent = vec![("webhook-id", "1"), ("webhook-timestamp", "1")];
    let result = verify(Provider::GitLab, &sent, BODY, TOKEN);
    assert_eq!(result, Err(VerifyError::Missing { header }));

    sent.push((header, "s3cr3t-token"));
    assert_eq!(verify(Provider::GitLab, &sent, BODY, TOKEN), Ok(()));
    let result = verify(Provider::GitLab, &sent, BODY, b"s3cr3t");
    assert_eq!(result, Err(VerifyError::Wrong { header }));

    sent.push(("webhook-signature", "v1,AAAA"));
    assert_eq!(verify(Provider::GitLab, &sent, BODY, TOKEN), Ok(()));
}

/// Signs `BODY` with `signing_key`, `age` seconds ago, and verifies it against the key `right`.
fn verify_signing_token(signing_key: &[u8], age: i64) -> Result<(), VerifyError> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let timestamp = now.checked_add_signed(-age).unwrap().to_string();
    let message = [b"id-7.", timestamp.as_bytes(), b".", BODY].concat();
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, signing_key), &message);
    let signatures = format!("v1,AAAA v2,other v1,{}", BASE64_STANDARD.encode(tag));
    let sent = [
        ("webhook-id", "id-7"),
        ("webhook-timestamp", &timestamp),
        ("webhook-signature", &signatures),
    ];
    let token = format!("whsec_{}", BASE64_STANDARD.encode("right"));
    verify(Provider::GitLab, &sent, BODY, token.as_bytes())
}

#[test]
fn a_gitlab_signing_token_needs_one_matching_recent_signature() {
    assert_eq!(verify_signing_token(b"right", 0), Ok(()));
    assert_eq!(verify_signing_token(b"right", -200), Ok(()));
    assert_eq!(
        verify_signing_token(b"right", 400),
        Err(VerifyError::Expired)
    );
    assert_eq!(
        verify_signing_token(b"right", -900),
        Err(VerifyError::Expired)
    );
    let header = "webhook-signature";
    let result = verify_signing_token(b"wrong", 0);
    assert_eq!(result, Err(VerifyError::Wrong { header }));
}

#[test]
fn azure_takes_a_user_and_password_joined_or_apart() {
    let header = "Authorization";
    let joined = Credential::Token(b"hook:pass:word");
    let apart = Credential::Basic {
        user: b"hook",
        password: b"pass:word",
    };
    let right = BASE64_STANDARD.encode("hook:pass:word");
    let other = BASE64_STANDARD.encode("hook:pass");
    for credential in [joined, apart] {
        for (sent, expected) in [
            (format!("Basic {right}"), Ok(())),
            (format!("basic {right}"), Ok(())),
            (format!("Basic {other}"), Err(VerifyError::Wrong { header })),
            (format!("Token {right}"), Err(VerifyError::Wrong { header })),
            (String::new(), Err(VerifyError::Missing { header })),
        ] {
            let sent = headers(&[(header, &sent)]);
            let delivery = Delivery::new(Provider::AzureDevOps, &sent, BODY);
            assert_eq!(delivery.verify(credential), expected);
        }
    }
}

#[test]
fn a_hook_uuid_counts_only_when_it_is_asked_for() {
    let header = "X-Hook-UUID";
    let sent = headers(&[(header, "0b5e")]);
    let delivery = Delivery::new(Provider::BitbucketCloud, &sent, BODY);
    assert_eq!(delivery.verify(Credential::HookUuid(b"0b5e")), Ok(()));
    let result = delivery.verify(Credential::HookUuid(b"ffff"));
    assert_eq!(result, Err(VerifyError::Wrong { header }));
    assert!(delivery.verify(Credential::Token(b"0b5e")).is_err());
}

#[test]
fn an_empty_secret_verifies_nothing() {
    let unusable = Err(VerifyError::UnusableSecret);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b""), BODY);
    let digits = hex::encode(tag);
    let sent = [("X-Gitea-Signature", digits.as_str())];
    assert_eq!(verify(Provider::Gitea, &sent, BODY, b""), unusable);

    let sent = [("webhook-signature", "v1,AAAA")];
    assert_eq!(verify(Provider::GitLab, &sent, BODY, b"whsec_"), unusable);
    assert_eq!(verify(Provider::GitLab, &sent, BODY, b"whsec_!"), unusable);
}
