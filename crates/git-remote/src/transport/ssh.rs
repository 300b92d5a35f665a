//! Runs `git-upload-pack` over SSH.

use bytes::Bytes;
use russh::client::Msg;
use russh::{Channel, ChannelMsg};

use super::ssh_login::{Login, failure};
use super::{PROTOCOL_VERSION, Transport};
use crate::location::SshAddress;
use crate::net::{Dialer, Endpoint};
use crate::pkt_line::FLUSH;
use crate::{Error, HostKeys, SshKey};

/// How much of the command's standard error is kept, to explain a failure.
const MAX_STDERR_BYTES: usize = 4096;

/// How Git, GitHub, GitLab, Bitbucket and Gitea say that a repository is missing, in lowercase.
const NOT_FOUND_PHRASES: [&str; 5] = [
    "does not appear to be a git repository",
    "repository not found",
    "could not be found",
    "repository does not exist",
    "cannot find repository",
];

pub(crate) struct Ssh {
    server: Endpoint,
    login: Login,
    channel: Channel<Msg>,
    stderr: Vec<u8>,
}

impl Ssh {
    pub(crate) async fn open(
        dialer: &Dialer,
        address: &SshAddress,
        key: &SshKey,
        host_keys: &HostKeys,
    ) -> Result<Self, Error> {
        let server = address.endpoint.clone();
        let login = Login::open(dialer, address, key, host_keys).await?;
        let start = async {
            let channel = login.session.channel_open_session().await?;
            channel
                .set_env(false, "GIT_PROTOCOL", PROTOCOL_VERSION)
                .await?;
            channel
                .exec(
                    true,
                    format!("git-upload-pack {}", shell_quote(&address.path)),
                )
                .await?;
            Ok(channel)
        };
        let channel = start.await.map_err(|error| failure(&server, &error))?;
        Ok(Self {
            server,
            login,
            channel,
            stderr: Vec::new(),
        })
    }

    /// The error that the remote command wrote to its standard error, if any.
    fn complaint(&self) -> Option<Error> {
        let host = self.server.to_string();
        let message = String::from_utf8_lossy(self.stderr.trim_ascii()).into_owned();
        let lowercase = message.to_lowercase();
        if NOT_FOUND_PHRASES
            .iter()
            .any(|phrase| lowercase.contains(phrase))
        {
            return Some(Error::RepositoryNotFound { host });
        }
        (!message.is_empty()).then_some(Error::Refused { host, message })
    }
}

impl Transport for Ssh {
    fn server(&self) -> &Endpoint {
        &self.server
    }

    async fn receive(&mut self) -> Result<Option<Bytes>, Error> {
        loop {
            match self.channel.wait().await {
                Some(ChannelMsg::Data { data }) => return Ok(Some(data)),
                Some(ChannelMsg::ExtendedData { data, .. }) => {
                    let room = MAX_STDERR_BYTES - self.stderr.len();
                    self.stderr.extend(data.iter().take(room));
                }
                Some(ChannelMsg::Failure) => {
                    let message = "it does not run git-upload-pack".into();
                    return Err(Error::Refused {
                        host: self.server.to_string(),
                        message,
                    });
                }
                Some(ChannelMsg::Close) | None => return self.complaint().map_or(Ok(None), Err),
                Some(_) => {}
            }
        }
    }

    async fn send(&mut self, command: Bytes) -> Result<(), Error> {
        self.channel
            .data_bytes(command)
            .await
            .map_err(|error| failure(&self.server, &error))
    }

    async fn close(mut self) {
        if self.send(FLUSH.into()).await.is_ok() && self.channel.eof().await.is_ok() {
            while let Ok(Some(_)) = self.receive().await {}
        }
        self.login.close().await;
    }
}

/// Quotes as Git does, which is the one form that `git-shell` and hosting services all parse.
fn shell_quote(path: &str) -> String {
    format!("'{}'", path.replace('\'', r"'\''").replace('!', r"'\!'"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_its_quotes() {
        assert_eq!(shell_quote("org/r.git"), "'org/r.git'");
        assert_eq!(shell_quote("it's $HOME!"), r"'it'\''s $HOME'\!''");
    }
}
