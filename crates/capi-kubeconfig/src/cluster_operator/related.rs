//! `relatedObjects`: what `oc adm must-gather` collects for the component.

use kube::Client;

use crate::api::RelatedObject;

const CLUSTER_API: &str = "cluster.x-k8s.io";
/// Spelt as cluster-capi-operator spells it, so that the two lists are equal.
const ADMISSION: &str = "admissionregistration";

/// The whole list, sorted.
pub async fn list(
    client: &Client,
    operator: &str,
    namespace: &str,
    platform: &str,
) -> kube::Result<Vec<RelatedObject>> {
    let mut objects = fixed(operator, namespace);
    for group in client.list_api_groups().await?.groups {
        let Some(version) = group.preferred_version else {
            continue;
        };
        if !group.name.ends_with(CLUSTER_API) {
            continue;
        }
        let served = client
            .list_api_group_resources(&version.group_version)
            .await?;
        objects.extend(
            served
                .resources
                .iter()
                .filter(|resource| is_of_platform(&resource.kind, platform))
                .map(|resource| object(&group.name, &resource.kind.to_lowercase(), "", namespace)),
        );
    }
    objects.sort();
    objects.dedup();
    Ok(objects)
}

fn fixed(operator: &str, namespace: &str) -> Vec<RelatedObject> {
    let policy = "machine-api-machine-vap";
    vec![
        object("", "namespaces", namespace, ""),
        object("", "serviceaccounts", "cluster-capi-operator", namespace),
        object("", "configmaps", "cluster-capi-operator-images", namespace),
        object("apps", "deployments", "cluster-capi-operator", namespace),
        object("config.openshift.io", "clusteroperators", operator, ""),
        object(CLUSTER_API, "clusters", "", namespace),
        object(CLUSTER_API, "machines", "", namespace),
        object(CLUSTER_API, "machinesets", "", namespace),
        object(ADMISSION, "validatingadmissionpolicy", policy, ""),
        object(ADMISSION, "validatingadmissionpolicybinding", policy, ""),
    ]
}

fn object(group: &str, resource: &str, name: &str, namespace: &str) -> RelatedObject {
    RelatedObject {
        group: group.into(),
        resource: resource.into(),
        name: name.into(),
        namespace: namespace.into(),
    }
}

fn is_of_platform(kind: &str, platform: &str) -> bool {
    match platform {
        "" => false,
        "BareMetal" => kind.starts_with("Metal3"),
        _ => kind.starts_with(platform),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_belongs_to_the_platform_that_it_is_named_after() {
        assert!(is_of_platform("AWSMachine", "AWS"));
        assert!(is_of_platform("Metal3Cluster", "BareMetal"));
        assert!(!is_of_platform("GCPMachine", "AWS"));
        assert!(!is_of_platform("Machine", ""));
    }
}
