//! Whether a listed key has signed a commit or a tag, as `git verify-commit` would say.

mod openpgp;
mod ssh;

use std::time::Duration;

use build_pool::Ticket;
use gix_hash::ObjectId;
use gix_object::{CommitRefIter, Kind, TagRefIter};
use jiff::Timestamp;

use crate::error::quote;
use crate::{Checkout, Client, CommitId, Error, Ref, Remote, pem};

const ALLOWED_SIGNERS: &str = "allowed_signers";
const LOOKUP_TIME: Duration = Duration::from_secs(30);

/// The keys whose signatures count.
#[derive(Default)]
pub struct Signers {
    ssh: Vec<ssh::Signer>,
    openpgp: openpgp::Keyring,
}

/// Why some files give no [`Signers`]. It never quotes them, since one may be a private key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadSigners(String);

/// Why a signature does not count. Each continues a sentence that starts with the commit or tag.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it")]
pub enum Untrusted {
    #[error("is not signed")]
    Unsigned,
    #[error("has a signature that is malformed, or neither SSH's nor OpenPGP's")]
    Unreadable,
    #[error("is signed by the key {0}, which is not listed")]
    NotListed(String),
    #[error("does not match its signature by the key {0}")]
    Mismatch(String),
    #[error("is signed by the key {key}, {objection}")]
    Unfit {
        key: String,
        objection: &'static str,
    },
}

/// A commit or an annotated tag, with its signature set apart.
pub struct Signed {
    /// Such as `the tag v1`.
    pub name: String,
    signature: Option<Vec<u8>>,
    payload: Vec<u8>,
    /// The committer's or the tagger's time, in seconds.
    time: i64,
}

impl Signers {
    /// Takes `allowed_signers`, in the format of `ssh-keygen`, and `*.asc`, by name and content.
    pub fn parse<'a>(
        files: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, BadSigners> {
        let mut signers = Self::default();
        for (name, content) in files {
            let text = encoding_rs::UTF_8.decode(content).0;
            let read = match name.rsplit('.').next() {
                _ if name == ALLOWED_SIGNERS => ssh::parse(&text).map(|all| signers.ssh = all),
                Some("asc") => signers.openpgp.add(&pem::tidy(content)),
                _ => Err(format!(
                    "is neither {ALLOWED_SIGNERS} nor *.asc; rename or remove it"
                )),
            };
            read.map_err(|problem| BadSigners(format!("{name} {problem}")))?;
        }
        if signers.ssh.is_empty() && signers.openpgp.is_empty() {
            return Err(BadSigners(format!(
                "it lists no key; add {ALLOWED_SIGNERS} or *.asc"
            )));
        }
        Ok(signers)
    }

    /// As in Git, an SSH key is judged at the time that the object gives, and an OpenPGP key `now`.
    pub fn verify(&self, object: &Signed, now: Timestamp) -> Result<(), Untrusted> {
        let signature = object.signature.as_deref().ok_or(Untrusted::Unsigned)?;
        if signature.starts_with(b"-----BEGIN SSH SIGNATURE-----") {
            ssh::verify(&self.ssh, signature, &object.payload, object.time)
        } else {
            self.openpgp.verify(signature, &object.payload, now)
        }
    }
}

impl Signed {
    /// Fetches the objects whose signatures can vouch for `commit`: first the tag `tag`, if it is
    /// an annotated tag of that name for this commit, and then the commit itself.
    pub async fn fetch(
        client: &Client,
        ticket: &Ticket,
        remote: &Remote,
        commit: &CommitId,
        tag: Option<&str>,
    ) -> Result<Vec<Self>, Error> {
        let fetch = async |id: &CommitId| {
            let checkout =
                Checkout::new(client.clone(), ticket.clone(), remote.clone(), id.as_str());
            let id = ObjectId::from_hex(id.as_str().as_bytes()).map_err(|_| malformed())?;
            let (kind, content) = checkout.object(&id).await?;
            Ok::<_, Error>((id, kind, content))
        };
        let (id, kind, content) = fetch(commit).await?;
        let mut objects = vec![match kind {
            Kind::Commit => Self::of_commit(&id, &content).ok_or_else(malformed)?,
            _ => return Err(Error::InvalidCommit(format!("{commit} is a {kind}"))),
        }];
        if let Some(name) = tag {
            let wanted = [Ref::tag(name)?];
            let refs = client.list_refs(remote, &wanted, LOOKUP_TIME).await?;
            if let Some(tag) = refs.tags.get(&wanted[0])
                && let (_, Kind::Tag, content) = fetch(tag).await?
            {
                objects.splice(..0, Self::of_tag(name, &id, &content));
            }
        }
        Ok(objects)
    }

    pub(crate) fn of_commit(id: &ObjectId, content: &[u8]) -> Option<Self> {
        let parts = CommitRefIter::signature(content, id.kind()).ok()?;
        let (signature, payload) = parts
            .map(|(own, rest)| (own.to_vec(), rest.to_bstring().into()))
            .unzip();
        Some(Self {
            name: format!("the commit {id}"),
            signature,
            payload: payload.unwrap_or_default(),
            time: CommitRefIter::from_bytes(content, id.kind())
                .committer()
                .ok()?
                .seconds(),
        })
    }

    /// Returns `None` unless the tag object has this name and points at `commit`. Otherwise anyone
    /// who can push could present an old release's signed tag under a new name.
    pub(crate) fn of_tag(name: &str, commit: &ObjectId, content: &[u8]) -> Option<Self> {
        let tag = gix_object::TagRef::from_bytes(content, commit.kind()).ok()?;
        if tag.name != name || tag.target() != *commit {
            return None;
        }
        let parts = TagRefIter::signature(content);
        let (signature, payload) = parts
            .map(|(own, rest)| (own.data.to_vec(), rest.to_bstring().into()))
            .unzip();
        Some(Self {
            name: format!("the tag {}", quote(name)),
            signature,
            payload: payload.unwrap_or_default(),
            time: TagRefIter::from_bytes(content, commit.kind())
                .tagger()
                .ok()??
                .seconds(),
        })
    }
}

fn malformed() -> Error {
    Error::InvalidCommit("it is malformed".into())
}
