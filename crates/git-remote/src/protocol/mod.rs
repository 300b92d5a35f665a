//! The conversation with `git-upload-pack`, the same over every transport.
//!
//! The server speaks first. In version 2 it lists its commands, and then answers those we send. In
//! version 0 it lists every ref unasked.

mod fetch;
mod list_refs;
mod packets;
#[cfg(any(test, feature = "fuzz"))]
pub(crate) mod recording;

pub(crate) use self::fetch::{Fetch, Filter, Received, Request, Wants};
pub(crate) use self::list_refs::ListRefs;
use self::packets::Packets;
use crate::Error;
use crate::pkt_line::frame;
use crate::transport::Transport;

/// Room for over a million refs from a version 0 server. Unwanted ones are not kept.
const MAX_LISTING_BYTES: usize = 128 * 1024 * 1024;

/// One thing to ask a server.
pub(crate) trait Conversation: Copy + Send {
    type Output;

    fn hold(
        self,
        transport: impl Transport,
    ) -> impl Future<Output = Result<Self::Output, Error>> + Send;
}

/// How the server opened the conversation.
enum Advertisement {
    /// The rest of the refs follow. An empty repository may have no first line.
    V0 {
        first_line: Option<String>,
    },
    V2(Capabilities),
}

/// What we use of a version 2 server's capabilities.
#[derive(Default)]
struct Capabilities {
    ls_refs: bool,
    shallow: bool,
    filter: bool,
    /// The repository's hash function, which each command must repeat.
    object_format: Option<&'static str>,
}

impl Capabilities {
    /// The first lines of a command. Its arguments follow after a delimiter.
    fn command(&self, name: &str) -> String {
        let format = self
            .object_format
            .map(|format| frame(&format!("object-format={format}\n")));
        frame(&format!("command={name}\n")) + &format.unwrap_or_default()
    }
}

async fn read_advertisement(packets: &mut Packets<impl Transport>) -> Result<Advertisement, Error> {
    let mut line = packets.line().await?;
    // Over HTTP a section naming the service may come first.
    if line.as_deref() == Some("# service=git-upload-pack") {
        while packets.line().await?.is_some() {}
        line = packets.line().await?;
    }
    match line.as_deref() {
        Some("version 2") => read_capabilities(packets).await.map(Advertisement::V2),
        Some("version 1") => Ok(Advertisement::V0 {
            first_line: packets.line().await?,
        }),
        _ => Ok(Advertisement::V0 { first_line: line }),
    }
}

async fn read_capabilities(packets: &mut Packets<impl Transport>) -> Result<Capabilities, Error> {
    let mut capabilities = Capabilities::default();
    while let Some(line) = packets.line().await? {
        match line.split_once('=').unwrap_or((&line, "")) {
            ("ls-refs", _) => capabilities.ls_refs = true,
            ("fetch", features) => {
                let offers = |name| features.split(' ').any(|feature| feature == name);
                (capabilities.shallow, capabilities.filter) = (offers("shallow"), offers("filter"));
            }
            ("object-format", "sha1") => capabilities.object_format = Some("sha1"),
            ("object-format", "sha256") => capabilities.object_format = Some("sha256"),
            _ => {}
        }
    }
    Ok(capabilities)
}
