//! Loopback ports for child processes.

use std::fmt;
use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail};

use crate::programs;

// Below the range from which the kernel picks ports for outgoing connections and for `:0`.
const FIRST: u32 = 21_000;
const COUNT: u32 = 2_000;

/// A free loopback port, which no other test or `xtask` gets while this value lives.
///
/// It prints as `127.0.0.1:PORT`.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _lock: File,
}

impl Port {
    /// Reserves a port by locking a file named after it. Nothing listens on it yet.
    pub fn reserve() -> Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let locks = programs::cache_dir()?.join("ports");
        fs::create_dir_all(&locks)?;
        let start = std::process::id().wrapping_mul(97);
        for _ in 0..COUNT {
            let offset = start.wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed)) % COUNT;
            let address = SocketAddr::from((Ipv4Addr::LOCALHOST, u16::try_from(FIRST + offset)?));
            let lock = File::create(locks.join(address.port().to_string()))?;
            if lock.try_lock().is_ok() && is_free(address) {
                return Ok(Self {
                    address,
                    _lock: lock,
                });
            }
        }
        bail!(
            "no free loopback port from {FIRST} to {}",
            FIRST + COUNT - 1
        )
    }

    /// The address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The port number.
    pub fn number(&self) -> u16 {
        self.address.port()
    }

    /// `http://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("http://{self}")
    }
}

impl fmt::Display for Port {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.address.fmt(formatter)
    }
}

/// Whether the port can be bound. The socket does not listen, because a `fork` in another thread
/// can briefly inherit it, and a listening socket would then block the port's new owner.
fn is_free(address: SocketAddr) -> bool {
    let bind = || {
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)
    };
    bind().is_ok()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn concurrent_reservations_differ_and_can_be_bound() {
        let threads: Vec<_> = (0..32).map(|_| std::thread::spawn(Port::reserve)).collect();
        let ports: Vec<Port> = threads
            .into_iter()
            .map(|t| t.join().unwrap().unwrap())
            .collect();
        let numbers: BTreeSet<u16> = ports.iter().map(Port::number).collect();
        assert_eq!(numbers.len(), 32);
        for port in &ports {
            let _listener = TcpListener::bind(port.address()).unwrap();
            assert!(!is_free(port.address()));
        }
    }
}
