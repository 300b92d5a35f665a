//! Each kind of proxy, in front of each kind of server. Only the proxy knows the server's name.

use std::process::Command;

use anyhow::{Result, ensure};

use super::answers::helm_repository;
use super::{Row, Source, chart_in, git_server, row, ssh};
use crate::pki::Authority;
use crate::programs::debian;
use crate::{ForwardProxy, GitServer, Port, Process, Scratch};

const NAME: &str = "git.invalid";
const PROXY_LOGIN: (&str, &str) = ("guard", "pass");

#[derive(Clone, Copy, Debug)]
enum Server {
    Http,
    Https,
    Ssh,
    Helm,
}

pub(super) fn rows() -> Vec<Row> {
    let through = |server, variable, start: &'static str| {
        row(
            format!("{server:?} with {variable}={start}"),
            serve(server, variable, start),
        )
    };
    let mut rows = vec![
        through(Server::Ssh, "ALL_PROXY", "socks5://"),
        through(Server::Http, "HTTP_PROXY", "socks5h://"),
        through(Server::Https, "HTTPS_PROXY", "socks5://guard:wrong@")
            .refused("rejected the user and password"),
        through(Server::Https, "HTTPS_PROXY", "http://guard:wrong@")
            .refused("rejected the user and password"),
        through(Server::Http, "HTTP_PROXY", "socks4://").refused("invalid HTTP_PROXY"),
    ];
    for start in [
        "http://",
        "http://guard:pass@",
        "socks5://",
        "socks5://guard:pass@",
    ] {
        rows.extend([
            through(Server::Http, "HTTP_PROXY", start),
            through(Server::Https, "HTTPS_PROXY", start),
            through(Server::Ssh, "HTTPS_PROXY", start),
            through(Server::Helm, "HTTP_PROXY", start),
        ]);
    }
    rows
}

/// `start` is the proxy's URL up to its address.
async fn serve(server: Server, variable: &'static str, start: &str) -> Result<Source> {
    let mut source = server.start().await?;
    let url = url::Url::parse(&source.url)?;
    let (port, has_login) = (url.port().unwrap_or_default(), start.contains('@'));
    source.url = source.url.replace("127.0.0.1", NAME);
    source.ssh = source
        .ssh
        .map(|(key, hosts)| (key, hosts.replace("127.0.0.1", NAME)));
    if start.starts_with("socks") {
        let (address, proxy) = microsocks(has_login).await?;
        source.env.push((variable, format!("{start}{address}")));
        return Ok(source.keeping((address, proxy)));
    }
    let proxy = ForwardProxy::start().await?;
    proxy.route(&format!("{NAME}:{port}"), &format!("127.0.0.1:{port}"))?;
    if has_login {
        proxy.require(&format!("{}:{}", PROXY_LOGIN.0, PROXY_LOGIN.1));
    }
    source
        .env
        .push((variable, format!("{start}{}", proxy.address)));
    Ok(source.keeping(proxy))
}

impl Server {
    async fn start(self) -> Result<Source> {
        Ok(match self {
            Self::Http => {
                let (server, repository) = git_server().await?;
                Source::git(repository.url().into()).keeping(server)
            }
            Self::Https => {
                let authority = Authority::new()?;
                let server = GitServer::start_tls(&authority.issue(&[NAME])?).await?;
                let source = Source::git(chart_in(&server).await?.url().into());
                Source {
                    ca: authority.certificate(),
                    ..source
                }
                .keeping(server)
            }
            Self::Ssh => {
                let (sshd, source) = ssh::start(&[]).await?;
                source.keeping(sshd)
            }
            Self::Helm => {
                let charts = helm_repository(None).await?;
                Source::helm(charts.url()).keeping(charts)
            }
        })
    }
}

/// A real SOCKS proxy, with an `/etc/hosts` of its own in which the test host's name is loopback.
pub async fn microsocks(has_login: bool) -> Result<(Port, (Process, Scratch))> {
    let (scratch, port) = (Scratch::new()?, Port::reserve()?);
    let mut command = Command::new("unshare");
    command.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount --bind "$0" /etc/hosts && exec "$@""#,
    ]);
    command.arg(scratch.write("hosts", format!("127.0.0.1 {NAME}\n"))?);
    command.arg(
        debian::unpack(&["microsocks"])
            .await?
            .join("usr/bin/microsocks"),
    );
    command.args(["-i", "127.0.0.1", "-p", &port.number().to_string()]);
    if has_login {
        command.args(["-u", PROXY_LOGIN.0, "-P", PROXY_LOGIN.1]);
    }
    let process = Process::spawn(&mut command, scratch.path().join("microsocks.log"))?;
    let listening = async || {
        ensure!(std::net::TcpStream::connect(port.address()).is_ok());
        Ok(())
    };
    process.wait_until("to listen", listening).await?;
    Ok((port, (process, scratch)))
}
