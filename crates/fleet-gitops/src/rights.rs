//! What the operator cannot work without, beside its watches and its Lease.

use operator_core::process::Rights;

use crate::args::BundleBuilder;

pub fn needed(builder: BundleBuilder) -> Rights {
    let common = Rights::within(None)
        .to(&["get", "patch"], "gitrepos.fleet.cattle.io")
        .to(&["patch"], "gitrepos.fleet.cattle.io/status")
        .to(&["get", "delete"], "bundles.fleet.cattle.io")
        .to(&["get", "create"], "secrets")
        .to(&["get", "delete"], "jobs.batch")
        .to_publish_events();
    match builder {
        BundleBuilder::Native => common.to(&["create", "update"], "bundles.fleet.cattle.io").to(&["update", "delete"], "secrets"),
        BundleBuilder::Job => common
            .remedy("--bundle-builder=job needs the component job-builder, or the chart's fleet-gitops.jobBuilder.enabled")
            .to(&["create"], "jobs.batch")
            .to(&["create"], "configmaps")
            .to(&["create"], "serviceaccounts")
            .to(&["create"], "roles.rbac.authorization.k8s.io")
            .to(&["create"], "rolebindings.rbac.authorization.k8s.io"),
    }
}
