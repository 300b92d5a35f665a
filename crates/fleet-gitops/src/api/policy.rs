//! The two kinds that limit what a namespace's GitRepos may do. Neither has a `spec`.

use k8s_openapi::{
    NamespaceResourceScope,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        CustomResourceDefinition, CustomResourceDefinitionNames, CustomResourceDefinitionSpec,
        CustomResourceDefinitionVersion, CustomResourceValidation,
    },
};
use kube::{api::ObjectMeta, core::schema::StructuralSchemaRewriter};
use schemars::{JsonSchema, generate::SchemaSettings, transform::AddNullable};
use serde::{Deserialize, Serialize};

use super::{Selector, is_default};

/// Defaults and limits for the GitRepos of its namespace. An empty list allows everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitRepoRestriction {
    /// The object's metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Fills an empty `serviceAccount`.
    pub default_service_account: Option<String>,
    /// Fills an empty `clientSecretName`.
    pub default_client_secret_name: Option<String>,
    /// The allowed values of `serviceAccount`.
    pub allowed_service_accounts: Option<Vec<String>>,
    /// The allowed values of `clientSecretName`.
    pub allowed_client_secret_names: Option<Vec<String>>,
    /// Regular expressions, one of which must match some part of `repo`.
    pub allowed_repo_patterns: Option<Vec<String>>,
    /// The allowed values of `targetNamespace`, which must then be set.
    pub allowed_target_namespaces: Option<Vec<String>>,
    /// Labels that Fleet's agent demands of `targetNamespace`, which must then be set.
    pub allowed_target_namespace_selector: Option<Selector>,
}

/// Defaults and limits for the Fleet objects of its namespace. An empty list allows everything.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// The object's metadata.
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// Refuses an empty `serviceAccount`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub require_service_account: bool,
    /// The allowed values of `serviceAccount`.
    pub allowed_service_accounts: Option<Vec<String>>,
    /// What applies to GitRepos alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git_repo: GitRepoPolicy,
    /// Lets Fleet's agent create namespaces although `requireServiceAccount` is set.
    #[serde(skip_serializing)]
    pub allow_namespace_creation: Option<bool>,
    /// What applies to `HelmOp` objects alone. Fleet enforces it.
    #[serde(skip_serializing)]
    pub helm_op: Option<HelmOpPolicy>,
}

/// The part of a Policy that applies to `HelmOp` objects alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmOpPolicy {
    /// Fills an empty `serviceAccount`.
    pub default_service_account: Option<String>,
    /// Fills an empty `helmSecretName`.
    pub default_helm_secret_name: Option<String>,
    /// The allowed values of `helmSecretName`.
    pub allowed_helm_secret_names: Option<Vec<String>>,
    /// Regular expressions for `helm.repo`.
    pub allowed_helm_repo_patterns: Option<Vec<String>>,
    /// Regular expressions for `helm.chart`.
    pub allowed_chart_patterns: Option<Vec<String>>,
}

/// The part of a Policy that applies to GitRepos alone.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GitRepoPolicy {
    /// Fills an empty `serviceAccount`.
    pub default_service_account: Option<String>,
    /// Fills an empty `clientSecretName`.
    pub default_client_secret_name: Option<String>,
    /// The allowed values of `clientSecretName`.
    pub allowed_client_secret_names: Option<Vec<String>>,
    /// Regular expressions, one of which must match the whole of `repo`.
    pub allowed_repo_patterns: Option<Vec<String>>,
}

/// Does what `#[derive(CustomResource)]` would, which only serves kinds that have a `spec`.
macro_rules! resource_without_spec {
    ($kind:ident, $plural:literal) => {
        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = "fleet.cattle.io/v1alpha1";
            const GROUP: &'static str = "fleet.cattle.io";
            const VERSION: &'static str = "v1alpha1";
            const KIND: &'static str = stringify!($kind);
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = NamespaceResourceScope;
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }

        impl $kind {
            /// The kind's CRD.
            pub fn crd() -> CustomResourceDefinition {
                crd::<Self>()
            }
        }
    };
}

resource_without_spec!(GitRepoRestriction, "gitreporestrictions");
resource_without_spec!(Policy, "policies");

fn crd<K: k8s_openapi::Resource + JsonSchema>() -> CustomResourceDefinition {
    let schema = SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(AddNullable::default())
        .with_transform(StructuralSchemaRewriter)
        .into_generator()
        .into_root_schema_for::<K>();
    #[expect(clippy::expect_used, reason = "the schema is fixed at compile time")]
    let schema = serde_json::from_value(schema.to_value()).expect("an OpenAPI schema");

    CustomResourceDefinition {
        metadata: ObjectMeta {
            name: Some(format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP)),
            ..Default::default()
        },
        spec: CustomResourceDefinitionSpec {
            group: K::GROUP.to_owned(),
            names: CustomResourceDefinitionNames {
                kind: K::KIND.to_owned(),
                plural: K::URL_PATH_SEGMENT.to_owned(),
                singular: Some(K::KIND.to_lowercase()),
                ..Default::default()
            },
            scope: "Namespaced".to_owned(),
            versions: vec![CustomResourceDefinitionVersion {
                name: K::VERSION.to_owned(),
                served: true,
                storage: true,
                schema: Some(CustomResourceValidation {
                    open_api_v3_schema: Some(schema),
                }),
                ..Default::default()
            }],
            ..Default::default()
        },
        status: None,
    }
}
