//! The kubeconfig file that Cluster API reads.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

const USER: &str = "cluster-capi-operator";

/// The part of a [`Target`] that is fixed at start-up.
#[derive(Clone, Debug)]
pub struct Destination {
    pub namespace: String,
    pub server: String,
}

impl Destination {
    pub fn target(&self, cluster: &str, ca: impl Into<Vec<u8>>) -> Target {
        Target {
            cluster: cluster.into(),
            namespace: self.namespace.clone(),
            server: self.server.clone(),
            ca: ca.into(),
        }
    }
}

/// Where a kubeconfig points: everything in it but the token.
#[derive(Clone, Debug)]
pub struct Target {
    pub cluster: String,
    pub namespace: String,
    pub server: String,
    pub ca: Vec<u8>,
}

/// A parsed kubeconfig. It holds a token, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Kubeconfig(Value);

impl Kubeconfig {
    pub fn new(target: &Target, token: &SecretString) -> Self {
        let name = &target.cluster;
        Self(json!({
            "apiVersion": "v1",
            "clusters": [{
                "cluster": {
                    "certificate-authority-data": BASE64.encode(&target.ca),
                    "server": target.server,
                },
                "name": name,
            }],
            "contexts": [{
                "context": {"cluster": name, "namespace": target.namespace, "user": USER},
                "name": name,
            }],
            "current-context": name,
            "kind": "Config",
            "users": [{"name": USER, "user": {"token": token.expose_secret()}}],
        }))
    }

    /// Parses a kubeconfig, so that files are compared by content and not by formatting.
    pub fn parse(yaml: &[u8]) -> Option<Self> {
        let mut document: Value = serde_saphyr::from_slice(yaml).ok()?;
        // Older Go clients write this empty, and nothing reads it.
        document.as_object_mut()?.remove("preferences");
        Some(Self(document))
    }

    pub fn to_yaml(&self) -> Result<String, serde_saphyr::SerializeError> {
        serde_saphyr::to_string(&self.0)
    }

    pub fn has_our_user(&self) -> bool {
        self.text("/users/0/name") == Some(USER)
    }

    pub fn token(&self) -> Option<SecretString> {
        self.text("/users/0/user/token").map(SecretString::from)
    }

    pub fn server(&self) -> Option<&str> {
        self.text("/clusters/0/cluster/server")
    }

    pub fn ca(&self) -> Option<Vec<u8>> {
        let encoded = self.text("/clusters/0/cluster/certificate-authority-data")?;
        BASE64.decode(encoded).ok()
    }

    fn text(&self, pointer: &str) -> Option<&str> {
        self.0.pointer(pointer)?.as_str()
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    const EXPECTED: &str = "\
apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: dGVzdC1jYQ==
    server: https://172.30.0.1:443
  name: demo-x7k2p
contexts:
- context:
    cluster: demo-x7k2p
    namespace: openshift-cluster-api
    user: cluster-capi-operator
  name: demo-x7k2p
current-context: demo-x7k2p
kind: Config
users:
- name: cluster-capi-operator
  user:
    token: test-token
";

    pub fn target() -> Target {
        Target {
            cluster: "demo-x7k2p".into(),
            namespace: "openshift-cluster-api".into(),
            server: "https://172.30.0.1:443".into(),
            ca: b"test-ca".to_vec(),
        }
    }

    fn example() -> Kubeconfig {
        Kubeconfig::new(&target(), &"test-token".into())
    }

    #[test]
    fn writes_the_layout_of_the_go_client() {
        assert_eq!(example().to_yaml().unwrap(), EXPECTED);
    }

    #[test]
    fn a_file_from_an_older_go_client_is_equal() {
        let older = EXPECTED.replace("users:", "preferences: {}\nusers:");
        assert!(Kubeconfig::parse(older.as_bytes()) == Some(example()));
    }

    #[test]
    fn an_added_field_makes_a_file_differ() {
        let edited = EXPECTED.replace("    server:", "    proxy-url: http://proxy\n    server:");
        assert!(Kubeconfig::parse(edited.as_bytes()).unwrap() != example());
    }

    #[test]
    fn quotes_names_that_yaml_would_read_as_something_else() {
        for name in ["123", "1e3", "0x1f", "017", "no", "on", "y", "null", "true"] {
            let target = Target {
                cluster: name.into(),
                ..target()
            };
            let kubeconfig = Kubeconfig::new(&target, &"a: b\n#c".into());
            let yaml = kubeconfig.to_yaml().unwrap();
            assert!(!yaml.contains(&format!("context: {name}\n")), "{name}");
            assert!(Kubeconfig::parse(yaml.as_bytes()) == Some(kubeconfig));
        }
    }

    #[test]
    fn what_is_not_a_kubeconfig_has_no_token() {
        for file in [&b""[..], b"\xff\xfe", b"[1]", b"{", b"users: 3"] {
            let token = Kubeconfig::parse(file).and_then(|parsed| parsed.token());
            assert!(token.is_none());
        }
    }
}
