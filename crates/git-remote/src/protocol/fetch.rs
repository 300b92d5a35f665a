//! Asks for objects, and receives the pack.

use std::collections::BTreeSet;

use build_pool::Scratch;
use gix_hash::{ObjectId, oid};

use super::packets::{DELIMITER, Packets};
use super::{Advertisement, Capabilities, Conversation, MAX_LISTING_BYTES, read_advertisement};
use crate::Error;
use crate::pkt_line::{FLUSH, frame};
use crate::transport::Transport;

/// The most branch and tag tips to ask for when fetching history. Servers list branches first, so
/// tags are the first to be cut.
const MAX_TIPS: usize = 5000;

/// A partial-clone filter: which objects the server should leave out. Each variant leaves out more
/// than the one before.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Filter {
    None,
    Blobs,
    /// Leaves out trees as well as blobs.
    Trees,
}

#[derive(Clone, Copy)]
pub(crate) enum Wants<'a> {
    /// A commit without its history.
    Commit(&'a oid),
    /// Every branch and tag, to this depth or whole.
    History(Option<u32>),
    Objects(&'a [ObjectId]),
}

#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    /// The revision that the fetch is for, to name in errors and spans.
    pub(crate) revision: &'a str,
    pub(crate) wants: Wants<'a>,
    /// A commit that we have, without its history. The server sends only what differs.
    pub(crate) base: Option<&'a oid>,
    pub(crate) filter: Filter,
    pub(crate) max_bytes: u64,
}

pub(crate) struct Received {
    pub(crate) hash: gix_hash::Kind,
    pub(crate) is_filtered: bool,
    /// The server sends any commit that it has.
    takes_any_hash: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Fetch<'a> {
    pub(crate) request: Request<'a>,
    pub(crate) pack: &'a Scratch,
}

impl Conversation for Fetch<'_> {
    type Output = Received;

    async fn hold(self, transport: impl Transport) -> Result<Received, Error> {
        let (request, mut packets) = (self.request, Packets::new(transport, MAX_LISTING_BYTES));
        let (command, received) = match read_advertisement(&mut packets).await? {
            Advertisement::V2(capabilities) => request.v2(&mut packets, &capabilities).await?,
            Advertisement::V0 { first_line } => request.v0(&mut packets, first_line).await?,
        };
        self.pack.clear().map_err(Error::cache)?;
        packets.request(command).await?;
        match packets.pack(self.pack, request.max_bytes).await {
            // The server does not offer the object: Git says "not our ref", and JGit says "not
            // valid".
            Err(Error::Refused { message, .. })
                if message.contains("not our ref") || message.contains("not valid") =>
            {
                let is_final = received.takes_any_hash && message.contains("not our ref");
                return Err(request.unavailable(&packets, !is_final));
            }
            result => result?,
        }
        packets.close().await;
        Ok(received)
    }
}

// Neither version's request offers `ofs-delta`, so each delta names its base by hash, and can be
// resolved from the store.
impl Request<'_> {
    async fn v2(
        &self,
        packets: &mut Packets<impl Transport>,
        capabilities: &Capabilities,
    ) -> Result<(String, Received), Error> {
        let wants = match self.wants {
            Wants::Commit(id) => vec![id.to_owned()],
            Wants::Objects(ids) => ids.to_vec(),
            Wants::History(_) => {
                let prefixes =
                    ["heads", "tags"].map(|of| frame(&format!("ref-prefix refs/{of}/\n")));
                let command = capabilities.command("ls-refs") + DELIMITER + &prefixes.concat();
                packets.request(command + FLUSH).await?;
                let first_line = packets.line().await?;
                self.read_refs(packets, first_line).await?.tips()
            }
        };
        let received = self.received(packets, &wants, capabilities.filter, true)?;
        let mut command = capabilities.command("fetch") + DELIMITER;
        command.extend(wants.iter().map(|id| frame(&format!("want {id}\n"))));
        let (limits, haves) = self.arguments(capabilities.shallow, &received);
        command.extend([limits, haves, frame("thin-pack\n"), frame("no-progress\n")]);
        Ok((command + &frame("done\n") + FLUSH, received))
    }

    async fn v0(
        &self,
        packets: &mut Packets<impl Transport>,
        first_line: Option<String>,
    ) -> Result<(String, Received), Error> {
        let offered = first_line
            .as_deref()
            .and_then(|line| Some(line.split_once('\0')?.1.to_owned()))
            .unwrap_or_default();
        let offers = |name: &str| offered.split(' ').any(|capability| capability == name);
        let takes_any_hash = offers("allow-reachable-sha1-in-want");
        let refs = self.read_refs(packets, first_line).await?;
        let wants = match self.wants {
            Wants::Commit(id) if takes_any_hash || offers("allow-tip-sha1-in-want") => {
                vec![refs.leading_to_commit.unwrap_or(id.to_owned())]
            }
            Wants::Commit(_) => refs.leading_to_commit.into_iter().collect(),
            Wants::Objects(ids) if takes_any_hash => ids.to_vec(),
            Wants::Objects(_) => Vec::new(),
            Wants::History(_) => refs.tips(),
        };
        let received = self.received(packets, &wants, offers("filter"), takes_any_hash)?;

        let side_band = ["side-band-64k", "side-band"]
            .into_iter()
            .find(|name| offers(name));
        let side_band = side_band
            .ok_or_else(|| packets.malformed("it does not offer to send a pack in packets"))?;
        // Nothing is negotiated, but Azure DevOps refuses a client without `multi_ack`.
        let optional = [
            "multi_ack",
            "multi_ack_detailed",
            "shallow",
            "thin-pack",
            "no-progress",
            "filter",
            "object-format=sha256",
        ];
        let asked = optional
            .into_iter()
            .filter(|name| offers(name))
            .chain([side_band]);
        let mut asked: String = asked.flat_map(|name| [" ", name]).collect();
        let want = |id| frame(&format!("want {id}{}\n", std::mem::take(&mut asked)));
        let command: String = wants.iter().map(want).collect();
        let (limits, haves) = self.arguments(offers("shallow"), &received);
        Ok((
            command + &limits + FLUSH + &haves + &frame("done\n"),
            received,
        ))
    }

    fn received(
        &self,
        packets: &Packets<impl Transport>,
        wants: &[ObjectId],
        can_filter: bool,
        takes_any_hash: bool,
    ) -> Result<Received, Error> {
        Ok(Received {
            hash: wants
                .first()
                .ok_or_else(|| self.unavailable(packets, true))?
                .kind(),
            // Filter only if the server accepts any hash, since the omitted objects must be
            // requested by hash later.
            is_filtered: can_filter && takes_any_hash && self.filter != Filter::None,
            takes_any_hash,
        })
    }

    /// The lines that say what to leave out, and those that say what we have.
    fn arguments(&self, is_shallow: bool, received: &Received) -> (String, String) {
        let line = |word, value: Option<String>| {
            value.map_or_else(String::new, |value| frame(&format!("{word} {value}\n")))
        };
        let depth = match self.wants {
            Wants::Commit(_) => Some(1),
            Wants::History(depth) => depth,
            Wants::Objects(_) => None,
        };
        let base = self.base.map(|id| id.to_hex().to_string());
        let mut limits = String::new();
        if is_shallow {
            limits += &line("shallow", base.clone());
            limits += &line("deepen", depth.map(|depth| depth.to_string()));
        }
        let filter = if self.filter == Filter::Trees {
            "tree:0"
        } else {
            "blob:none"
        };
        limits += &line("filter", received.is_filtered.then(|| filter.into()));
        (limits, line("have", base))
    }

    async fn read_refs(
        &self,
        packets: &mut Packets<impl Transport>,
        mut line: Option<String>,
    ) -> Result<Listed, Error> {
        let (mut listed, mut previous) = (Listed::default(), None);
        while let Some(text) = line {
            let (id, name) = text.split_once(' ').unwrap_or_default();
            let id = ObjectId::from_hex(id.as_bytes()).ok();
            let is_peeled = name.ends_with("^{}");
            match self.wants {
                Wants::Commit(wanted) if id.as_deref() == Some(wanted) => {
                    listed.leading_to_commit = if is_peeled { previous } else { id };
                }
                Wants::History(_) if !is_peeled && listed.tips.len() < MAX_TIPS => {
                    let is_tip = name.starts_with("refs/heads/") || name.starts_with("refs/tags/");
                    listed.tips.extend(id.filter(|_| is_tip));
                }
                _ => {}
            }
            (previous, line) = (id, packets.line().await?);
        }
        Ok(listed)
    }

    fn unavailable(&self, packets: &Packets<impl Transport>, may_be_in_history: bool) -> Error {
        Error::CommitUnavailable {
            host: packets.host(),
            commit: self.revision.to_owned(),
            may_be_in_history,
        }
    }
}

/// What a request needs of a server's refs.
#[derive(Default)]
struct Listed {
    /// The hash to ask for: the wanted commit if a ref points at it, or else an annotated tag of
    /// that commit. An old server only sends what a ref points at.
    leading_to_commit: Option<ObjectId>,
    tips: BTreeSet<ObjectId>,
}

impl Listed {
    fn tips(self) -> Vec<ObjectId> {
        self.tips.into_iter().collect()
    }
}
