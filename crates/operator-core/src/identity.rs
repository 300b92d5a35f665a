//! The names by which a process is known.

/// What an operator is called.
#[derive(Clone, Debug)]
pub struct Identity {
    pub(crate) binary: &'static str,
    pub(crate) version: &'static str,
    pub(crate) libraries: &'static [&'static str],
    pub(crate) debug: bool,
    pub(crate) lease_name: String,
    pub(crate) lease_namespace: Option<String>,
}

impl Identity {
    /// `binary` names the service in traces, the user agent and, unless changed, the Lease.
    pub fn new(binary: &'static str, version: &'static str) -> Self {
        Self {
            binary,
            version,
            libraries: &[],
            debug: false,
            lease_name: binary.to_owned(),
            lease_namespace: None,
        }
    }

    /// Names the Lease.
    #[must_use]
    pub fn lease_name(self, name: impl Into<String>) -> Self {
        Self {
            lease_name: name.into(),
            ..self
        }
    }

    /// Sets the Lease's namespace. With `None`, it is the pod's or the kubeconfig's.
    #[must_use]
    pub fn lease_namespace(self, namespace: Option<&str>) -> Self {
        Self {
            lease_namespace: namespace.map(str::to_owned),
            ..self
        }
    }

    /// Logs at debug level unless `RUST_LOG` says otherwise, for an upstream that has such a flag.
    #[must_use]
    pub fn debug(self, debug: bool) -> Self {
        Self { debug, ..self }
    }

    /// Further crates whose spans and verbose logs are known to hold no secret.
    #[must_use]
    pub fn libraries(self, libraries: &'static [&'static str]) -> Self {
        Self { libraries, ..self }
    }
}

/// In a pod, the pod's name.
pub(crate) fn host_name() -> String {
    let name =
        std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
    name.ok()
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "localhost".into())
}
