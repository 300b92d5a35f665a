//! Which certificates are accepted.

use anyhow::Result;
use e2e::GitServer;
use e2e::pki::{Authority, Identity};
use git_remote::Remote;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use crate::fixture::{Served, client, failure, head};

async fn serve_as(identity: &Identity) -> Result<Served> {
    Served::on(GitServer::start_tls(identity).await?).await
}

/// Like `openssl req -x509`, marks the server's certificate as a CA.
fn self_signed(name: &str, last_year: i32) -> Result<Identity> {
    let mut params = CertificateParams::new([name.to_owned()])?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = date_time_ymd(last_year, 12, 31);
    let key = KeyPair::generate()?;
    Ok(Identity {
        certificate: params.self_signed(&key)?.pem(),
        key: key.serialize_pem(),
    })
}

async fn assert_bad_certificate(remote: &Remote, cause: &str) {
    let error = failure(&client(), remote).await;
    assert_eq!(error.reason(), "BadCertificate", "{error}");
    assert!(error.to_string().contains(cause), "{error}");
}

#[tokio::test]
async fn a_private_ca_must_be_in_the_bundle() -> Result<()> {
    let (authority, other) = (Authority::new()?, Authority::new()?);
    let served = serve_as(&authority.issue(&["127.0.0.1"])?).await?;
    let advice = "unknown authority";
    assert_bad_certificate(&served.remote(), advice).await;
    assert_bad_certificate(&served.remote().with_ca_bundle(other.certificate()), advice).await;
    assert!(served.server.requests().is_empty());

    let bundle = format!(
        "\u{feff}{}a note\n{}",
        authority.certificate(),
        other.certificate()
    );
    let remote = served.remote().with_ca_bundle(bundle.replace('\n', "\r\n"));
    assert_eq!(head(&client(), &remote).await?, served.commit);
    Ok(())
}

#[tokio::test]
async fn a_certificate_for_another_host_is_refused() -> Result<()> {
    let authority = Authority::new()?;
    let served = serve_as(&authority.issue(&["other.test"])?).await?;
    let remote = served.remote().with_ca_bundle(authority.certificate());
    assert_bad_certificate(&remote, "it is for another host name").await;
    Ok(())
}

#[tokio::test]
async fn a_servers_own_certificate_can_be_the_bundle() -> Result<()> {
    let stranger = self_signed("127.0.0.1", 4000)?;
    for identity in [
        self_signed("127.0.0.1", 4000)?,
        Authority::new()?.issue(&["127.0.0.1"])?,
    ] {
        let served = serve_as(&identity).await?;
        let remote = served.remote().with_ca_bundle(identity.certificate);
        assert_eq!(head(&client(), &remote).await?, served.commit);
        let remote = served.remote().with_ca_bundle(stranger.certificate.clone());
        assert_bad_certificate(&remote, "unknown authority").await;
    }
    Ok(())
}

#[tokio::test]
async fn a_certificate_in_the_bundle_still_needs_its_dates_and_name() -> Result<()> {
    for (identity, cause) in [
        (self_signed("127.0.0.1", 2001)?, "it has expired"),
        (
            self_signed("other.test", 4000)?,
            "it is for another host name",
        ),
    ] {
        let served = serve_as(&identity).await?;
        assert_bad_certificate(&served.remote().with_ca_bundle(identity.certificate), cause).await;
    }
    Ok(())
}

#[tokio::test]
async fn an_unverified_connection_never_serves_a_strict_remote() -> Result<()> {
    let (served, client) = (serve_as(&self_signed("other.test", 2001)?).await?, client());
    let lax = served.remote().with_insecure_skip_tls_verify(true);
    assert_eq!(head(&client, &lax).await?, served.commit);
    assert_eq!(
        failure(&client, &served.remote()).await.reason(),
        "BadCertificate"
    );
    Ok(())
}

#[tokio::test]
async fn a_bundle_without_a_certificate_is_named_as_the_fault() -> Result<()> {
    let served = serve_as(&self_signed("127.0.0.1", 4000)?).await?;
    let remote = served.remote().with_ca_bundle("LS0tLS1CRUdJTg==");
    assert_eq!(
        failure(&client(), &remote).await.reason(),
        "InvalidCaBundle"
    );
    Ok(())
}

#[tokio::test]
async fn https_to_a_plain_server_is_a_failed_handshake() -> Result<()> {
    let served = Served::new().await?;
    let remote = Remote::new(&served.repository.url().replace("http:", "https:"))?;
    let error = failure(&client(), &remote).await;
    assert!(error.to_string().contains("does not speak TLS"), "{error}");
    Ok(())
}
