//! The objects of a manifest that bear on an Ironic.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use operator_core::manifest::{self, ManifestError};
use serde_json::Value;

use crate::api::{Ironic, SourceKind};
use crate::error::Error;
use crate::linked::{self, Content, Contents};
use crate::names::Names;

/// The objects that matter for rendering. Other kinds are passed over.
#[derive(Default)]
pub struct Manifest {
    pub ironics: Vec<Ironic>,
    linkable: Vec<(ObjectMeta, Content)>,
    secrets: Vec<Secret>,
}

impl Manifest {
    /// Returns the objects that could be read, and a line for each problem with the others.
    pub fn parse(bytes: &[u8]) -> Result<(Self, Vec<String>), ManifestError> {
        let mut this = Self::default();
        let problems = manifest::read(bytes, |object| this.add(object))?;
        Ok((this, problems))
    }

    fn add(&mut self, object: Value) -> Result<(), Vec<String>> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let ours = Ironic::api_version(&());
        match object["kind"].as_str() {
            Some("Ironic") if api_version == ours => {
                self.ironics.push(manifest::custom_resource(object)?);
            }
            Some("Ironic") => return Err(vec![format!("apiVersion: must be {ours}")]),
            Some(_) if api_version == ours => return Err(vec!["kind: must be Ironic".to_owned()]),
            Some("Secret") if api_version == "v1" => {
                let mut secret: Secret = manifest::sensitive(&object)?;
                for (key, text) in secret.string_data.take().into_iter().flatten() {
                    let data = secret.data.get_or_insert_default();
                    data.insert(key, ByteString(text.into_bytes()));
                }
                self.keep(&secret.metadata, Content::of_secret(&secret));
                self.secrets.push(secret);
            }
            Some("ConfigMap") if api_version == "v1" => {
                let config_map: ConfigMap = manifest::sensitive(&object)?;
                self.keep(&config_map.metadata, Content::of_config_map(&config_map));
            }
            _ => {}
        }
        Ok(())
    }

    fn keep(&mut self, metadata: &ObjectMeta, content: Content) {
        self.linkable.push((metadata.clone(), content));
    }

    /// Those of the Ironic's linked objects that are in the manifest. Fails at one that the
    /// operator would not use.
    pub fn contents(&self, ironic: &Ironic, adopt_secrets: bool) -> Result<Contents, Error> {
        let namespace = ironic.namespace();
        let links = linked::links(Names(&ironic.name_any()), &ironic.spec);
        let found = links.into_iter().filter_map(|link| {
            let (metadata, content) = self.find(link.kind, &link.name, namespace.as_deref())?;
            Some(if link.may_use(metadata, adopt_secrets) {
                Ok((link.role, content.clone()))
            } else {
                let namespace = metadata.namespace.as_ref().or(namespace.as_ref());
                Err(Error::Unlabelled {
                    kind: link.kind.as_str(),
                    namespace: namespace.map_or("NAMESPACE", String::as_str).to_owned(),
                    name: link.name,
                })
            })
        });
        found.collect()
    }

    pub fn credentials_fault(&self, ironic: &Ironic) -> Option<String> {
        let name = ironic.spec.api_credentials_name.clone();
        let (metadata, _) = self.find(SourceKind::Secret, &name, ironic.namespace().as_deref())?;
        let secret = self
            .secrets
            .iter()
            .rfind(|secret| secret.metadata == *metadata)?;
        Some(
            Error::Credentials {
                name,
                cause: crate::htpasswd::renewed(secret).err()?,
            }
            .to_string(),
        )
    }

    /// An object without a namespace matches any, since it could be applied to any.
    fn find(
        &self,
        kind: SourceKind,
        name: &str,
        namespace: Option<&str>,
    ) -> Option<&(ObjectMeta, Content)> {
        self.linkable.iter().rfind(|(theirs, content)| {
            let apart = theirs
                .namespace
                .as_deref()
                .zip(namespace)
                .is_some_and(|(a, b)| a != b);
            content.kind == kind && content.name == name && !apart
        })
    }
}
