//! A real OCI registry: Debian's build of Distribution.

use anyhow::{Result, ensure};
use serde_json::json;
use std::process::Command;

use crate::process::Process;
use crate::programs::debian;
use crate::{Port, Scratch};

/// The bcrypt hash of [`OciRegistry::LOGIN`]'s password.
const HTPASSWD: &str = "fleet:$2b$04$EEeAxX6pPPEtKq/GJZ/M/OVr7v.abm4R1fUD23uB/ZrvKoZXnvHOK";

/// Serves plain HTTP on loopback, to [`Self::LOGIN`] only, until it is dropped.
pub struct OciRegistry {
    _process: Process,
    port: Port,
    scratch: Scratch,
}

impl OciRegistry {
    /// The user and the password.
    pub const LOGIN: (&str, &str) = ("fleet", "registry-password");

    /// Starts an empty one.
    pub async fn start() -> Result<Self> {
        let (scratch, port) = (Scratch::new()?, Port::reserve()?);
        let settings = json!({
            "version": "0.1",
            "http": {"addr": port.to_string()},
            "storage": {"filesystem": {"rootdirectory": scratch.path()}, "delete": {"enabled": true}},
            "auth": {"htpasswd": {"realm": "test", "path": scratch.write("htpasswd", HTPASSWD)?}},
        });
        let program = debian::unpack(&["docker-registry"])
            .await?
            .join("usr/bin/docker-registry");
        let mut command = Command::new(program);
        command
            .arg("serve")
            .arg(scratch.write("config.yml", settings.to_string())?);
        let process = Process::spawn(&mut command, scratch.path().join("registry.log"))?;
        let listening = async || {
            ensure!(process.logs().contains("listening on"));
            Ok(())
        };
        process.wait_until("to listen", listening).await?;
        Ok(Self {
            _process: process,
            port,
            scratch,
        })
    }

    /// Where it listens.
    pub fn address(&self) -> std::net::SocketAddr {
        self.port.address()
    }

    /// The Secret that has Fleet store Bundles here.
    pub fn secret(&self, name: &str) -> serde_json::Value {
        let (user, password) = Self::LOGIN;
        json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": name},
            "type": "fleet.cattle.io/bundle-oci-storage/v1alpha1",
            "stringData": {"reference": format!("{}/fleet", self.port), "username": user, "password": password, "basicHTTP": "true"},
        })
    }

    /// Whether it has the artifact with this `contentsId`.
    pub fn has(&self, id: &str) -> bool {
        self.tag(id).exists()
    }

    /// Removes that artifact's tag.
    pub fn forget(&self, id: &str) -> Result<()> {
        Ok(std::fs::remove_dir_all(self.tag(id))?)
    }

    fn tag(&self, id: &str) -> std::path::PathBuf {
        let tag = format!("docker/registry/v2/repositories/fleet/{id}/_manifests/tags/latest");
        self.scratch.path().join(tag)
    }
}
