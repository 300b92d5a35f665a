use std::path::PathBuf;

use anyhow::{Context, Result};
use e2e::kinds::CRD;
use e2e::{ControlPlane, Object, Operator, crds, manifests};

#[tokio::test]
async fn the_shared_control_plane_has_the_chosen_schema_and_is_not_openshift() -> Result<()> {
    const NAME: &str = "gitrepos.fleet.cattle.io";
    let mut candidates = manifests::read_dir(&Operator::FleetGitops.deploy_dir().join("crds"))?;
    if let Some(replacements) = std::env::var_os(crds::REPLACEMENTS_VARIABLE) {
        candidates.extend(manifests::read_dir(&PathBuf::from(replacements))?);
    }
    let chosen = candidates
        .iter()
        .rfind(|crd| crd.name() == NAME)
        .context("no such CRD")?;

    let admin = ControlPlane::shared()?.admin()?;
    let installed = admin.get(CRD, NAME).await?;
    let description =
        "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/branch/description";
    assert!(!chosen.text(description).is_empty());
    assert_eq!(installed.text(description), chosen.text(description));
    assert!(
        admin
            .find(CRD, "infrastructures.config.openshift.io")
            .await?
            .is_none()
    );
    Ok(())
}
