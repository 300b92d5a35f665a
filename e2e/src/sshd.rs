//! OpenSSH's server on loopback, serving Git and nothing else.

use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{Port, Process, Scratch, process, programs};

/// Who the server believes it runs as, inside namespaces of its own.
const STAND_IN_USER: &str = "git";

/// Binds `$0` over the user database, and runs the remaining arguments as user 1000.
const ENTER_NAMESPACES: &str =
    r#"mount --bind "$0" /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$@""#;

/// A key pair made by `ssh-keygen`.
pub struct KeyPair {
    /// The private key's text.
    pub private: String,
    /// `<type> <base64>`, as in `authorized_keys` and `known_hosts`.
    pub public: String,
    folder: Scratch,
}

impl KeyPair {
    /// An Ed25519 key, unless `options` for `ssh-keygen` say otherwise.
    pub async fn generate(options: &[&str]) -> Result<Self> {
        let folder = Scratch::new()?;
        let path = folder.path().join("key");
        let mut keygen = programs::SSH_KEYGEN.command().await?;
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f"]);
        keygen.arg(&path).args(options);
        process::run(keygen).await?;
        Ok(Self {
            private: fs::read_to_string(&path)?,
            public: fs::read_to_string(path.with_extension("pub"))?
                .trim()
                .to_owned(),
            folder,
        })
    }

    /// The private key's file.
    pub fn path(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    /// The line of `known_hosts` for a server at `address` with this host key.
    pub fn known_hosts(&self, address: SocketAddr) -> String {
        format!("[{}]:{} {}\n", address.ip(), address.port(), self.public)
    }
}

/// The server, with a host key and an authorized client key of its own. It stops when dropped.
pub struct Sshd {
    process: Process,
    port: Port,
    user: String,
    host_key: KeyPair,
    client_key: KeyPair,
    authorized_keys: PathBuf,
    _scratch: Scratch,
}

impl Sshd {
    /// Starts a server that speaks version 2 of Git's protocol.
    pub async fn start() -> Result<Self> {
        Self::start_with(&["AcceptEnv GIT_PROTOCOL"]).await
    }

    /// Starts a server with these extra lines of `sshd_config`.
    pub async fn start_with(settings: &[&str]) -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let (host_key, client_key) = (KeyPair::generate(&[]).await?, KeyPair::generate(&[]).await?);
        let authorized_keys =
            scratch.write("authorized_keys", format!("{}\n", client_key.public))?;
        let configuration = format!(
            r#"ListenAddress {port}
HostKey "{host_key}"
AuthorizedKeysFile "{authorized_keys}"
AuthenticationMethods publickey
ForceCommand '{git}' shell -c "$SSH_ORIGINAL_COMMAND"
DisableForwarding yes
PermitUserRC no
StrictModes no
PidFile none
{settings}
"#,
            host_key = host_key.path().display(),
            authorized_keys = authorized_keys.display(),
            git = programs::GIT.path().await?.display(),
            settings = settings.join("\n"),
        );
        let launcher = Launcher::new(&scratch, &configuration).await?;

        // Since 9.8 the server shuts out an address after failed logins, which tests cause.
        let no_penalties = "-oPerSourcePenalties=no";
        let has_penalties = process::run(launcher.command(&["-t", no_penalties]))
            .await
            .is_ok();
        let mut command = launcher.command(&["-D", "-e"]);
        command.args(has_penalties.then_some(no_penalties));

        let process = Process::spawn(&mut command, scratch.path().join("sshd.log"))?;
        let listening = async || {
            ensure!(process.logs().contains("Server listening on"));
            Ok(())
        };
        process.wait_until("to listen", listening).await?;
        Ok(Self {
            process,
            port,
            user: launcher.user,
            host_key,
            client_key,
            authorized_keys,
            _scratch: scratch,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// The one user who can log in.
    pub fn user(&self) -> &str {
        &self.user
    }

    /// The URL of a bare repository on this machine.
    pub fn url(&self, repository: &Path) -> String {
        format!("ssh://{}@{}{}", self.user, self.port, repository.display())
    }

    /// Its Ed25519 host key.
    pub fn host_key(&self) -> &KeyPair {
        &self.host_key
    }

    /// A `known_hosts` file that trusts it.
    pub fn known_hosts(&self) -> String {
        self.host_key.known_hosts(self.address())
    }

    /// A private key that it accepts.
    pub fn private_key(&self) -> &str {
        &self.client_key.private
    }

    /// Accepts another key from now on.
    pub fn authorize(&self, key: &KeyPair) -> Result<()> {
        let mut file = File::options().append(true).open(&self.authorized_keys)?;
        Ok(writeln!(file, "{}", key.public)?)
    }

    /// Everything it has logged.
    pub fn logs(&self) -> String {
        self.process.logs()
    }
}

/// Runs `sshd` without changing the machine.
///
/// As root, `sshd` needs a system user and folder, and for an account without a shell it cannot run
/// a command. In both cases it is started in user and mount namespaces, where it is an ordinary
/// user.
struct Launcher {
    sshd: PathBuf,
    configuration: PathBuf,
    user: String,
    user_database: Option<PathBuf>,
}

impl Launcher {
    async fn new(scratch: &Scratch, configuration: &str) -> Result<Self> {
        let (user, user_database) = if let Some(user) = ordinary_user().await {
            (user, None)
        } else {
            let entry = format!(
                "{STAND_IN_USER}:x:1000:1000::{}:/bin/sh\n",
                scratch.path().display()
            );
            (
                STAND_IN_USER.to_owned(),
                Some(scratch.write("passwd", entry)?),
            )
        };
        Ok(Self {
            sshd: programs::SSHD.path().await?,
            configuration: scratch.write("sshd_config", configuration)?,
            user,
            user_database,
        })
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = match &self.user_database {
            Some(database) => {
                let mut unshare = Command::new("unshare");
                unshare.args(["--map-root-user", "--mount", "sh", "-c", ENTER_NAMESPACES]);
                unshare.arg(database).arg(&self.sshd);
                unshare
            }
            None => Command::new(&self.sshd),
        };
        command.arg("-f").arg(&self.configuration).args(args);
        command
    }
}

/// Our user's name, unless it is root or cannot log in.
async fn ordinary_user() -> Option<String> {
    let id = rustix::process::geteuid();
    let mut getent = Command::new("getent");
    getent.arg("passwd").arg(id.as_raw().to_string());
    let entry = process::run(getent).await.ok()?;
    let (name, _) = entry.split_once(':')?;
    (!id.is_root() && entry.trim_end().ends_with("sh")).then(|| name.to_owned())
}
