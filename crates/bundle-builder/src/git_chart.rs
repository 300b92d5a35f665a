//! Charts from a Git repository.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use build_pool::Ticket;
use git_remote::{Address, Checkout, CommitId, Credential, HostKeys, Ref, Remote};

use crate::limits::REQUEST_TIME;
use crate::shared::Shared;
use crate::{DownloadError, HelmAccess};

/// The shortest abbreviated hash that Git accepts.
const SHORTEST_HASH: usize = 4;

/// Opens a checkout at `reference`. A full hash is used as it is. Anything else is tried as a
/// branch, then as a tag, and last as an abbreviated hash.
pub(crate) async fn open(
    shared: &Shared,
    ticket: &Ticket,
    access: &HelmAccess,
    url: &str,
    reference: &str,
    ssh_key: &str,
) -> Result<Checkout, DownloadError> {
    let address = Address::parse(url)?;
    if let Some(url) = address.url() {
        shared.api_servers.check_name(url)?;
    }
    let remote = remote(access, &address, ssh_key)?;
    let client = shared.client(access.may_be_private(&address))?;
    let revision = if let Some(commit) = CommitId::parse(reference) {
        commit.to_string()
    } else {
        let wanted = match reference {
            "" => vec![Ref::head()],
            name => vec![Ref::branch(name)?, Ref::tag(name)?],
        };
        let lookup = |_| client.list_refs(&remote, &wanted, REQUEST_TIME);
        let (_, refs) = (ticket.transfer(address.host(), lookup).await)
            .map_err(|error| git_remote::Error::of_transfer(address.host().into(), error))?;
        let refs = refs?;
        let is_hash =
            reference.len() >= SHORTEST_HASH && reference.chars().all(|c| c.is_ascii_hexdigit());
        match refs
            .commit(&wanted[0])
            .or_else(|_| refs.commit(&wanted[wanted.len() - 1]))
        {
            Ok(commit) => commit.to_string(),
            Err(_) if is_hash => reference.to_ascii_lowercase(),
            Err(error) => return Err(error.into()),
        }
    };
    Ok(Checkout::new(
        client.clone(),
        ticket.clone(),
        remote,
        &revision,
    ))
}

fn remote(access: &HelmAccess, address: &Address, ssh_key: &str) -> Result<Remote, DownloadError> {
    let remote = Remote::at(address)?
        .with_ca_bundle(access.ca_bundle.as_slice())
        .with_insecure_skip_tls_verify(access.insecure_skip_tls_verify)
        .with_host_keys(
            access
                .host_keys
                .clone()
                .unwrap_or(HostKeys::Strict(String::new())),
        );
    let credential = if !ssh_key.is_empty() {
        // Either of base64's alphabets is taken, with or without padding.
        let text = ssh_key.replace('-', "+").replace('_', "/");
        let key = BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('='));
        let key = key.map_err(|_| DownloadError::BadAddress("sshkey is not base64"))?;
        Some(Credential::ssh_key(String::from_utf8_lossy(&key)))
    } else if address.login().is_some()
        || !access
            .covers(address)
            .map_err(|_| DownloadError::BadRegex)?
    {
        None
    } else if remote.is_ssh() {
        access.ssh_key.clone()
    } else {
        access.git_login.clone()
    };
    Ok(remote.with_credential(credential.unwrap_or(Credential::Anonymous)))
}
