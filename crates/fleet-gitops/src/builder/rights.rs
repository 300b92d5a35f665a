//! Checks at start that the operator may do what its builder needs.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::args::BundleBuilder;

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Debug, thiserror::Error)]
#[error(
    "--bundle-builder={builder} needs the right to create {missing} in all namespaces; {remedy}"
)]
pub struct MissingRights {
    builder: &'static str,
    missing: String,
    remedy: &'static str,
}

/// If the API server does not say, the first build will.
pub async fn check_rights(client: &Client, builder: BundleBuilder) -> Result<(), MissingRights> {
    let (builder, needed, remedy): (_, &[_], _) = match builder {
        BundleBuilder::Native => (
            "native",
            &[("fleet.cattle.io", "bundles"), ("", "secrets")],
            "apply the role in deploy/fleet-gitops/rbac.yaml",
        ),
        BundleBuilder::Job => (
            "job",
            &[
                ("batch", "jobs"),
                ("", "serviceaccounts"),
                (RBAC, "roles"),
                (RBAC, "rolebindings"),
            ],
            "add the component job-builder, or set the chart's fleet-gitops.jobBuilder.enabled",
        ),
    };
    let mut missing = Vec::new();
    for (group, resource) in needed {
        let review = SelfSubjectAccessReview {
            spec: SelfSubjectAccessReviewSpec {
                resource_attributes: Some(ResourceAttributes {
                    verb: Some("create".into()),
                    group: Some((*group).into()),
                    resource: Some((*resource).into()),
                    ..ResourceAttributes::default()
                }),
                ..SelfSubjectAccessReviewSpec::default()
            },
            ..SelfSubjectAccessReview::default()
        };
        match Api::all(client.clone())
            .create(&PostParams::default(), &review)
            .await
        {
            Ok(review) => missing.extend(
                review
                    .status
                    .filter(|status| !status.allowed)
                    .map(|_| *resource),
            ),
            Err(error) => {
                tracing::warn!("cannot check the builder's rights: {error}");
                break;
            }
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let missing = missing.join(", ");
    Err(MissingRights {
        builder,
        missing,
        remedy,
    })
}
