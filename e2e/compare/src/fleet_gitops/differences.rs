//! Where ours is meant to differ. [`PAGE`] gives the reasons.
//!
//! A rule's input holds the `case`, and all of its objects on each side as `ours` and `theirs`.

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::kinds::{CONFIG_MAP, GIT_REPO, JOB};
use e2e::{Kind, Object, workspace_root};
use serde_json::Value;

use super::snapshot::of_kind;
use crate::allowed::Allowed;
use crate::diff::Difference;

const PAGE: &str = "docs/fleet-gitops-compatibility.md";

pub const ALL: &[Allowed] = &[
    Allowed {
        title: "The Job clones the resolved commit",
        covers: |input, found| {
            let commit = &first(input, "theirs", JOB)["metadata"]["annotations"]["commit"];
            (ends(found, "[gitcloner-initializer].args[3]") && found.ours == "--revision")
                || (ends(found, "[gitcloner-initializer].args[4]") && found.ours == *commit)
        },
    },
    Allowed {
        title: "The clone is below the mount point",
        covers: |_, found| {
            (ends(found, "[gitcloner-initializer].args[2]") || ends(found, "[fleet].workingDir"))
                && found.ours == format!("{}/checkout", found.theirs.text(""))
        },
    },
    Allowed {
        title: "The Git user name is read from its Secret",
        covers: |_, found| {
            found.ours == "$(GIT_USERNAME)"
                || (ends(found, ".env[GIT_USERNAME]") && found.ours["valueFrom"].is_object())
        },
    },
    Allowed {
        title: "The Helm URL expression must match a whole host",
        covers: |input, found| {
            let given = input["case"].text("/spec/helmRepoURLRegex");
            found.path.contains("[fleet].args[")
                && found.theirs == given
                && found.ours.text("").starts_with(&format!("^{given}"))
        },
    },
    Allowed {
        title: "The Job may set owners",
        covers: |_, found| {
            found.path.starts_with("Role ")
                && found.ours.text("/resources/0") == "bundles/finalizers"
                && found.theirs.is_null()
        },
    },
    Allowed {
        title: "Owner references do not block deletion",
        covers: |_, found| ends(found, "].blockOwnerDeletion") && found.ours.is_null(),
    },
    Allowed {
        title: "Jobs carry the Secrets' hashes",
        covers: |input, found| {
            let name = found.path.split(".metadata.annotations.").nth(1);
            let on_gitrepo = &first(input, "theirs", GIT_REPO)["metadata"]["annotations"];
            found.path.starts_with("Job ")
                && name
                    .is_some_and(|name| name.ends_with("-hash") && found.ours == on_gitrepo[name])
        },
    },
    Allowed {
        title: "A running Job is in progress",
        covers: |input, found| {
            let fields = [
                ".status.gitJobStatus",
                ".status.display.state",
                ".Reconciling.status",
                ".Reconciling.reason",
            ];
            let job_exists = !first(input, "theirs", JOB).is_null();
            job_exists
                && first(input, "ours", GIT_REPO).text("/status/gitJobStatus") == "InProgress"
                && fields.iter().any(|field| ends(found, field))
        },
    },
    Allowed {
        title: "Ready needs a finished build",
        covers: |input, found| {
            let status = &first(input, "ours", GIT_REPO)["status"];
            let is = |type_, value| status["conditions"][type_]["status"] == value;
            let is_unbuilt =
                is("Reconciling", "True") || is("Stalled", "True") || is("GitPolling", "False");
            found.path.contains(".status.conditions.Ready") && is("Ready", "False") && is_unbuilt
        },
    },
    Allowed {
        title: "A condition records the stored Bundles",
        covers: |_, found| ends(found, ".conditions.BundlesStored") && found.theirs.is_null(),
    },
    Allowed {
        title: "No timestamp in the pod template",
        covers: |_, found| {
            ends(found, ".template.metadata.creationTimestamp") && found.ours.is_null()
        },
    },
    Allowed {
        title: "Pull Secrets have no controller",
        covers: |_, found| {
            found.path == "Secret registry.metadata.ownerReferences[app].controller"
                && found.ours.is_null()
        },
    },
    Allowed {
        title: "Targets are not escaped for HTML",
        covers: |input, found| {
            let [ours, theirs] = ["ours", "theirs"].map(|side| targets(input, side));
            let escaped = ours
                .replace('<', r"\u003c")
                .replace('>', r"\u003e")
                .replace('&', r"\u0026");
            ours != theirs
                && escaped == theirs
                && (found.path.starts_with("ConfigMap ") || ends(found, "[config].configMap.name"))
        },
    },
    Allowed {
        title: "Old targets are deleted",
        covers: |input, found| {
            input["case"]["then"]["edit"]["targets"].is_array()
                && found.path == "ConfigMap app-config-fae44897c8d5"
                && found.ours.is_null()
        },
    },
    Allowed {
        title: "Nothing is created if the Git Secret is invalid",
        covers: |input, found| {
            let kinds = ["ConfigMap ", "Role ", "RoleBinding ", "ServiceAccount "];
            let is_whole = kinds.iter().any(|kind| found.path.starts_with(kind))
                && found.theirs["metadata"].is_object();
            cannot_create_job(input) && is_whole && found.ours.is_null()
        },
    },
    Allowed {
        title: "A bad Git Secret is hashed too",
        covers: |input, found| {
            let only = found.ours.as_object().filter(|all| all.len() == 1);
            cannot_create_job(input)
                && found.path == "GitRepo app.metadata.annotations"
                && found.theirs.is_null()
                && only.is_some_and(|all| all.contains_key("fleet.cattle.io/client-secret-hash"))
        },
    },
    Allowed {
        title: "A refused GitRepo has every condition",
        covers: |input, found| {
            let has = |type_, status| ends(found, type_) && found.ours["status"] == status;
            let is_added = has(".conditions.Reconciling", "False")
                || has(".conditions.Stalled", "True")
                || (ends(found, ".readyBundleDeployments") && found.ours == "0/0")
                || (ends(found, ".gitJobStatus") && found.ours == "Current");
            let is_updating = ends(found, ".display.state")
                && found.ours.is_null()
                && found.theirs == "GitUpdating";
            their_condition(input, "Accepted")["status"] == "False"
                && ((is_added && found.theirs.is_null()) || is_updating)
        },
    },
    Allowed {
        title: "A refused GitRepo omits its counts",
        covers: |input, found| {
            let is_zero = match &found.theirs {
                Value::Object(counts) => counts.values().all(|count| *count == 0),
                count => *count == 0,
            };
            their_condition(input, "Accepted")["status"] == "False"
                && found.path.starts_with("GitRepo app.status.")
                && found.ours.is_null()
                && is_zero
        },
    },
    Allowed {
        title: "A generation is observed only when its build starts",
        covers: |input, found| {
            their_condition(input, "GitPolling")["status"] == "False"
                && ends(found, ".status.observedGeneration")
                && found.ours.is_null()
        },
    },
    Allowed {
        title: "Failure messages differ",
        covers: |input, found| {
            let (ours, theirs) = (found.ours.text(""), found.theirs.text(""));
            let from_go = ["authentication required", "Get \""]
                .iter()
                .any(|start| theirs.starts_with(start));
            let is_reworded =
                from_go || (cannot_create_job(input) && ends(found, ".Accepted.message"));
            ends(found, ".message") && !ours.is_empty() && is_reworded
        },
    },
    Allowed {
        title: "A failed Job always has its message",
        covers: |input, found| {
            let output = input["case"].text("/job/fails");
            let logged: Value = serde_json::from_str(output).unwrap_or_default();
            let message = logged["fleetErrorMessage"].as_str().unwrap_or(output);
            found.theirs == "Unknown error"
                && !message.is_empty()
                && found.ours.text("").ends_with(message)
        },
    },
    Allowed {
        title: "Ready names every state",
        covers: |input, found| {
            input["case"].items("/deployments").len() > 10
                && ends(found, ".Ready.message")
                && found
                    .ours
                    .text("")
                    .ends_with(&format!("; {}", found.theirs.text("")))
        },
    },
];

/// Fails unless the page's table of differences has exactly the titles of [`ALL`].
pub fn check_documented() -> Result<()> {
    let page = std::fs::read_to_string(workspace_root().join(PAGE))?;
    let rows = page
        .lines()
        .filter_map(|line| line.strip_prefix("| **")?.split("**").next());
    let mut listed: Vec<&str> = rows.collect();
    let mut allowed: Vec<&str> = ALL.iter().map(|entry| entry.title).collect();
    listed.sort_unstable();
    allowed.sort_unstable();
    ensure!(
        listed == allowed,
        "{PAGE} lists {listed:#?}, but these are allowed: {allowed:#?}"
    );
    Ok(())
}

fn their_condition<'a>(input: &'a Value, type_: &str) -> &'a Value {
    &first(input, "theirs", GIT_REPO)["status"]["conditions"][type_]
}

fn cannot_create_job(input: &Value) -> bool {
    their_condition(input, "Accepted")
        .text("/message")
        .starts_with("error creating git job")
}

/// The text of the targets file on `side`.
fn targets(input: &Value, side: &str) -> String {
    let encoded = first(input, side, CONFIG_MAP).text("/binaryData/targets.yaml");
    String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into_owned()
}

/// The case's one object of `kind` on `side`, or `null`.
fn first<'a>(input: &'a Value, side: &str, kind: Kind) -> &'a Value {
    let objects = input[side].as_object();
    objects
        .and_then(|objects| of_kind(objects, kind).next())
        .unwrap_or(&Value::Null)
}

fn ends(found: &Difference, ending: &str) -> bool {
    found.path.ends_with(ending)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_page_lists_exactly_the_allowed_differences() {
        super::check_documented().unwrap();
    }
}
