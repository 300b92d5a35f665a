//! Where ours is meant to differ. `docs/ironic.md` gives the reasons.

use e2e::Object;
use serde_json::Value;

use crate::allowed::Allowed;
use crate::diff::Difference;

/// The prefix of the labels in which ours keeps digests of what a workload was made from.
pub const DIGEST_LABELS: &str = "ironic.quintet.dev/";

pub const OBJECTS: &[Allowed] = &[
    Allowed {
        title: "More restart annotations",
        covers: |_, found| {
            let roles = ["bmc-ca", "trusted-ca", "database-secret", "database-tls"];
            let annotates = |role| found.path.ends_with(&format!("/{role}-version"));
            let networking = found.path.contains("-networking.spec") && annotates("api-secret");
            found.theirs.is_null() && (networking || roles.into_iter().any(annotates))
        },
    },
    Allowed {
        title: "Container overrides keep every field",
        covers: |spec, found| {
            let fields = [
                "[sidecar].args",
                "[sidecar].resources.limits",
                "[httpd].livenessProbe.periodSeconds",
            ];
            spec["overrides"].is_object() && ends_with_any(found, &fields)
        },
    },
    Allowed {
        title: "Jobs get no sidecar",
        covers: |_, found| {
            is_of("Job", found)
                && found.ours.is_null()
                && found.path.ends_with(".containers[sidecar]")
        },
    },
    Allowed {
        title: "Jobs follow the node selector",
        covers: |spec, found| {
            is_of("Job", found)
                && found.path.ends_with(".nodeSelector")
                && found.ours == spec["nodeSelector"]
        },
    },
    Allowed {
        title: "Jobs carry a digest",
        covers: |_, found| {
            let annotations = found.ours.as_object().filter(|all| all.len() == 1);
            is_of("Job", found)
                && annotations
                    .is_some_and(|all| all.contains_key("ironic.metal3.io/template-digest"))
        },
    },
    Allowed {
        title: "No service account token",
        covers: |_, found| {
            found.path.ends_with(".spec.automountServiceAccountToken")
                && found.ours == false
                && found.theirs.is_null()
        },
    },
    Allowed {
        title: "Workloads carry digests",
        covers: |_, found| {
            (is_of("Deployment", found) || is_of("DaemonSet", found))
                && !found.path.contains(".spec.")
                && found.path.contains(&format!(".labels.{DIGEST_LABELS}"))
                && found.theirs.is_null()
        },
    },
    SALTED,
    NO_HOST,
    Allowed {
        title: "Virtual media without TLS use the HTTP port",
        covers: |spec, found| {
            spec["tls"]["disableVirtualMediaTLS"] == true
                && (is_of("Service", found) || is_of("Ingress", found))
                && ((found.ours == "image-svc" && found.theirs == "image-svc-tls")
                    || (found.ours == 8080 && found.theirs == 8443)
                    || (found.path.ends_with(".ports[image-svc]") && found.theirs.is_null())
                    || (found.path.ends_with(".ports[image-svc-tls]") && found.ours.is_null()))
        },
    },
    Allowed {
        title: "No image paths with high availability",
        covers: |spec, found| {
            let is_path = ["/redfish", "/images"].contains(&found.theirs.text("/path"));
            let is_address = found.theirs["name"] == "IRONIC_EXTERNAL_HTTP_URL";
            spec["highAvailability"] == true && (is_path || is_address) && found.ours.is_null()
        },
    },
    Allowed {
        title: "Another placeholder comment",
        covers: |spec, found| {
            let generated = spec["networkingService"]["switchConfigSecretName"].is_null();
            generated && found.path.ends_with(".data.switch-configs.conf")
        },
    },
];

/// What upstream undoes in a template that we wrote.
pub const HANDING_BACK: &[Allowed] = &[
    NO_HOST,
    SALTED,
    Allowed {
        title: "The networking pod loses our restart annotations",
        covers: |_, found| {
            found.path.contains("-networking.metadata.annotations.")
                && found.theirs.is_null()
                && ends_with_any(found, &["/api-secret-version", "/trusted-ca-version"])
        },
    },
    Allowed {
        title: "The networking pod gets a token again",
        covers: |_, found| {
            found
                .path
                .ends_with("-networking.spec.automountServiceAccountToken")
                && found.theirs.is_null()
        },
    },
    Allowed {
        title: "The Ingress becomes the image server's address again",
        covers: |_, found| {
            is_of("DaemonSet", found)
                && found.ours.is_null()
                && found.theirs["name"] == "IRONIC_EXTERNAL_HTTP_URL"
        },
    },
];

const SALTED: Allowed = Allowed {
    title: "Salted switch digests",
    covers: |_, found| {
        let digests = ["/switch-config-version", "/switch-credentials-version"];
        found.ours.is_string() && found.theirs.is_string() && ends_with_any(found, &digests)
    },
};

const NO_HOST: Allowed = Allowed {
    title: "No host ports or loopback probes on the pod network",
    covers: |spec, found| {
        spec["networking"]["disableHostNetwork"] == true
            && found.ours == Value::Null
            && ends_with_any(found, &[".hostPort", ".httpGet.host"])
    },
};

fn is_of(kind: &str, found: &Difference) -> bool {
    found.path.split(' ').next() == Some(kind)
}

fn ends_with_any(found: &Difference, endings: &[&str]) -> bool {
    endings.iter().any(|ending| found.path.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use e2e::Operator;

    #[test]
    fn the_page_lists_every_allowed_difference() {
        crate::allowed::check_documented(Operator::Ironic, super::OBJECTS).unwrap();
    }
}
