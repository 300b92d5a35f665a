//! The rules for `spec.overrides`.

use url::Url;

use super::{Running, Violations};
use crate::api::{OverrideMode, Overrides};
use crate::digests;
use crate::names::{CONTAINERS, DOWNLOADER_CONTAINER, OVERRIDES_LABEL};

pub fn check(overrides: &Overrides, found: &mut Violations) {
    for (index, image) in overrides.agent_images.iter().enumerate() {
        let field = |name| format!("overrides.agentImages[{index}].{name}");
        let mut earlier = overrides.agent_images.iter().take(index);
        let repeated = earlier.any(|other| other.architecture == image.architecture);
        found.add_if(repeated, &field("architecture"), "may appear only once");
        for (name, url) in [("kernel", &image.kernel), ("initramfs", &image.initramfs)] {
            found.add_if(
                !is_agent_url(url.trim()),
                &field(name),
                "must be an http, https or oci URL with a host, or a file URL with an absolute path",
            );
        }
    }

    let merging = overrides.mode() == OverrideMode::Merge;
    for (list, containers, generated) in [
        ("containers", &overrides.containers, &CONTAINERS[..]),
        (
            "initContainers",
            &overrides.init_containers,
            &[DOWNLOADER_CONTAINER],
        ),
    ] {
        for (index, container) in containers.iter().enumerate() {
            let field = |name| format!("overrides.{list}[{index}].{name}");
            found.add_if(container.name.is_empty(), &field("name"), "is required");
            let inherits = merging && generated.contains(&container.name.as_str());
            found.add_if(
                !inherits && container.image.as_deref().is_none_or(str::is_empty),
                &field("image"),
                "is required, unless containerOverrideMode is merge and the operator generates a container of this name",
            );
        }
    }
}

/// Containers and volumes can give a pod control of its node. With the `Overrides` gate off, only
/// those that already run are accepted.
pub fn check_unchanged(
    overrides: &Overrides,
    running: Option<Running<'_>>,
    found: &mut Violations,
) {
    let accepted = running.and_then(|workload| workload.labels.get(OVERRIDES_LABEL));
    for (list, digest) in digests::of_gated_lists(overrides) {
        found.add_if(
            !accepted.is_some_and(|label| label.split('.').any(|known| known == digest)),
            &format!("overrides.{list}"),
            "is new or changed, which needs the operator's --feature-gates=Overrides=true; turn that on, or undo the change",
        );
    }
}

/// `Url` repairs `http:///a` and `file:a`, but the pods get the text, so its form is checked too.
fn is_agent_url(text: &str) -> bool {
    let (Ok(url), Some((_, rest))) = (Url::parse(text), text.split_once(':')) else {
        return false;
    };
    let authority = rest.strip_prefix("//");
    let names_a_host = authority.is_some_and(|after| !after.starts_with('/'));
    match url.scheme() {
        "http" | "https" | "oci" => names_a_host && url.has_host(),
        "file" => !names_a_host && rest.starts_with('/'),
        _ => false,
    }
}
