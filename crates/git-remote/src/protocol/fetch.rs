//! Asks for one commit without its history, and receives the pack.

use super::packets::{DELIMITER, Packets};
use super::{Advertisement, Capabilities, Conversation, MAX_LISTING_BYTES, read_advertisement};
use crate::pkt_line::{FLUSH, frame};
use crate::transport::Transport;
use crate::{CommitId, Error};

#[derive(Clone, Copy)]
pub(crate) struct Fetch<'a> {
    pub(crate) commit: &'a CommitId,
    pub(crate) max_pack_bytes: usize,
}

impl Conversation for Fetch<'_> {
    type Output = Vec<u8>;

    async fn hold(self, transport: impl Transport) -> Result<Vec<u8>, Error> {
        let mut packets = Packets::new(transport, MAX_LISTING_BYTES);
        let command = match read_advertisement(&mut packets).await? {
            Advertisement::V2(capabilities) => self.command(&capabilities),
            Advertisement::V0 { first_line } => self.v0_command(&mut packets, first_line).await?,
        };
        packets.request(command).await?;
        let pack = packets
            .pack(self.max_pack_bytes)
            .await
            .map_err(|error| match error {
                Error::Refused { host, message } if message.contains("not our ref") => {
                    Error::CommitUnavailable {
                        host,
                        commit: self.commit.clone(),
                    }
                }
                other => other,
            })?;
        packets.close().await;
        Ok(pack)
    }
}

// Neither command offers `ofs-delta`, so each delta names its base and is resolved in one step.
impl Fetch<'_> {
    fn command(&self, capabilities: &Capabilities) -> String {
        let mut command = capabilities.command("fetch") + DELIMITER;
        command += &frame(&format!("want {}\n", self.commit));
        if capabilities.shallow {
            command += &frame("deepen 1\n");
        }
        command + &frame("no-progress\n") + &frame("done\n") + FLUSH
    }

    /// Reads the rest of the refs. Such a server may hand out only what they point at, so a commit
    /// that is known by an annotated tag alone is asked for by that tag.
    async fn v0_command(
        &self,
        packets: &mut Packets<impl Transport>,
        mut line: Option<String>,
    ) -> Result<String, Error> {
        let offered = line
            .as_deref()
            .and_then(|line| Some(line.split_once('\0')?.1.to_owned()))
            .unwrap_or_default();
        let offers = |name: &str| offered.split(' ').any(|capability| capability == name);

        let (mut want, mut previous) = (self.commit.clone(), None);
        let mut is_available =
            offers("allow-tip-sha1-in-want") || offers("allow-reachable-sha1-in-want");
        while let Some(text) = line {
            let (id, name) = text.split_once(' ').unwrap_or_default();
            is_available |= id == self.commit.as_str();
            if name.ends_with("^{}") && id == self.commit.as_str() {
                want = previous.unwrap_or(want);
            }
            previous = CommitId::parse(id);
            line = packets.line().await?;
        }

        if !is_available {
            return Err(Error::CommitUnavailable {
                host: packets.host(),
                commit: self.commit.clone(),
            });
        }
        let Some(side_band) = ["side-band-64k", "side-band"]
            .into_iter()
            .find(|name| offers(name))
        else {
            return Err(packets.malformed("it does not offer to send a pack in packets"));
        };
        // There is nothing to negotiate, but Azure DevOps refuses a client without `multi_ack`.
        let optional = [
            "multi_ack",
            "multi_ack_detailed",
            "shallow",
            "no-progress",
            "object-format=sha256",
        ]
        .into_iter()
        .filter(|name| offers(name));
        let asked: Vec<_> = optional.chain([side_band]).collect();
        let mut command = frame(&format!("want {want} {}\n", asked.join(" ")));
        if offers("shallow") {
            command += &frame("deepen 1\n");
        }
        Ok(command + FLUSH + &frame("done\n"))
    }
}
