//! The conversation with `git-upload-pack`, the same over every transport.
//!
//! The server speaks first. In version 2 it lists its commands, and then answers those we send. In
//! version 0 it lists every ref unasked.

mod list_refs;
pub(crate) mod packets;

pub(crate) use list_refs::list_refs;

use self::packets::Packets;
use crate::Error;
use crate::transport::Transport;

/// How the server opened the conversation.
enum Greeting {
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
    /// The repository's hash function, which each command must repeat.
    object_format: Option<&'static str>,
}

async fn read_greeting(packets: &mut Packets<impl Transport>) -> Result<Greeting, Error> {
    let mut line = packets.line().await?;
    // Over HTTP a section naming the service may come first.
    if line.as_deref() == Some("# service=git-upload-pack") {
        while packets.line().await?.is_some() {}
        line = packets.line().await?;
    }
    match line.as_deref() {
        Some("version 2") => read_capabilities(packets).await.map(Greeting::V2),
        Some("version 1") => Ok(Greeting::V0 {
            first_line: packets.line().await?,
        }),
        _ => Ok(Greeting::V0 { first_line: line }),
    }
}

async fn read_capabilities(packets: &mut Packets<impl Transport>) -> Result<Capabilities, Error> {
    let mut capabilities = Capabilities::default();
    while let Some(line) = packets.line().await? {
        match line.split_once('=').unwrap_or((&line, "")) {
            ("ls-refs", _) => capabilities.ls_refs = true,
            ("object-format", "sha1") => capabilities.object_format = Some("sha1"),
            ("object-format", "sha256") => capabilities.object_format = Some("sha256"),
            _ => {}
        }
    }
    Ok(capabilities)
}
