//! The main container, which runs `fleet apply` on the checkout.

use k8s_openapi::api::core::v1::{ConfigMapVolumeSource, KeyToPath, Volume};
use kube::ResourceExt;

use super::container::{CHECKOUT, Draft, empty_dir, secret};
use super::helm_regex::whole_host;
use super::inputs::Inputs;
use crate::api::{BundlePath, GitRepo, GitRepoSpec, Text, keys};
use crate::builder::job::names;
use crate::error::Error;

pub const SOURCE: &str = "/workspace/source";
const HOME: &str = "/fleet-home";
const SEPARATORS: [&str; 6] = [":", ",", "|", "?", "<", ">"];

pub fn draft(inputs: &Inputs<'_>, job: &str, targets: &str) -> Result<Draft, Error> {
    let Inputs {
        repo,
        settings,
        helm,
        ..
    } = inputs;
    let spec = &repo.spec;
    let mut draft = Draft::default();

    draft.args(&["apply"]);
    if settings.debug {
        draft.args(&["--debug", "--debug-level", "9"]);
    }
    draft.args(&["--targets-file=/run/config/targets.yaml"]);
    draft.mount("config", "/run/config", config_map(targets));
    draft.mount("fleet-tmp-empty-dir", "/tmp", empty_dir());
    draft.mount("fleet-home-empty-dir", HOME, empty_dir());

    draft.var("HOME", HOME);
    draft.var("FLEET_JSON_OUTPUT", "true");
    draft.var("JOB_NAME", job);
    draft.var(
        "FLEET_APPLY_CONFLICT_RETRIES",
        &settings.conflict_retries.to_string(),
    );
    draft.var(
        "FLEET_BUNDLE_CREATION_MAX_CONCURRENCY",
        &settings.bundle_concurrency.to_string(),
    );

    bundle_options(&mut draft, repo, settings.image_scan);
    chart_access(&mut draft, inputs);
    if settings.oci_storage {
        draft.args(&["--oci-registry-secret", spec.oci_registry_secret.text()]);
    } else {
        draft.var("OCI_STORAGE", "false");
    }

    let paths = paths(&mut draft, spec)?;
    draft.flag_if(
        helm.insecure || spec.insecure_skip_tls_verify,
        "--helm-insecure-skip-tls",
    );
    draft.flag_if(helm.plain_http, "--helm-basic-http");
    draft.args(&["--", &repo.name_any()]);
    draft.args(&paths.iter().map(String::as_str).collect::<Vec<_>>());

    draft.share(CHECKOUT, SOURCE);
    if !inputs.known_hosts.is_empty() {
        draft.var("FLEET_KNOWN_HOSTS", inputs.known_hosts);
    }
    draft.var("COMMIT", &inputs.trigger.commit);
    draft.proxy_vars(settings);
    Ok(draft)
}

/// What every Bundle inherits from the GitRepo.
fn bundle_options(draft: &mut Draft, repo: &GitRepo, image_scan: bool) {
    let spec = &repo.spec;
    let mut labels = repo.labels().clone();
    labels.insert(keys::REPO_NAME.into(), repo.name_any());
    let mut labels: Vec<_> = labels
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    labels.sort();

    draft.args(&[&format!("--label={}", labels.join(","))]);
    draft.args(&["--namespace", repo.metadata.namespace.text()]);
    draft.args(&["--service-account", spec.service_account.text()]);
    draft.args(&[&format!("--sync-generation={}", spec.force_sync_generation)]);
    draft.args(&[&format!("--paused={}", spec.paused)]);
    draft.args(&["--target-namespace", spec.target_namespace.text()]);
    draft.flag_if(image_scan, "--imagescan-enabled");
    draft.flag_if(spec.keep_resources, "--keep-resources");
    draft.flag_if(spec.delete_namespace, "--delete-namespace");
    if let Some(drift) = spec.correct_drift.filter(|drift| drift.enabled) {
        draft.args(&["--correct-drift"]);
        draft.flag_if(drift.force, "--correct-drift-force");
        draft.flag_if(drift.keep_fail_history, "--correct-drift-keep-fail-history");
    }
}

/// Credentials and certificates for chart downloads.
fn chart_access(draft: &mut Draft, inputs: &Inputs<'_>) {
    const HELM: &str = "/etc/fleet/helm";
    let spec = &inputs.repo.spec;
    let limit_to_regex = |draft: &mut Draft| {
        if let Some(regex) = spec.helm_repo_url_regex.non_empty() {
            draft.args(&["--helm-repo-url-regex", &whole_host(regex)]);
        }
    };

    if let Some(name) = spec.helm_secret_name_for_paths.non_empty() {
        draft.args(&[
            "--helm-credentials-by-path-file",
            &format!("{HELM}/secrets-path.yaml"),
        ]);
        if !inputs.charts_use_rancher_ca() {
            limit_to_regex(draft);
        }
        mount_secret(draft, "helm-secret-by-path", HELM, name, inputs.helm.has_ca);
    } else if let Some(name) = spec.helm_secret_name.non_empty() {
        draft.args(&["--password-file", &format!("{HELM}/password")]);
        draft.args(&["--ssh-privatekey-file", &format!("{HELM}/ssh-privatekey")]);
        if !inputs.charts_use_rancher_ca() {
            draft.args(&["--cacerts-file", &format!("{HELM}/cacerts")]);
        }
        limit_to_regex(draft);
        mount_secret(draft, "helm-secret", HELM, name, inputs.helm.has_ca);
        draft.secret_var("HELM_USERNAME", name, "username");
    }

    if inputs.charts_use_rancher_ca() {
        let name = names::rancher_ca(&inputs.repo.name_any());
        draft.args(&["--cacerts-file", "/etc/rancher/certs/cacerts"]);
        limit_to_regex(draft);
        mount_secret(
            draft,
            "rancher-helm-secret",
            "/etc/rancher/certs",
            &name,
            true,
        );
    }
}

/// Mounts a Secret, and its certificates a second time where the system looks for them.
fn mount_secret(draft: &mut Draft, volume: &str, path: &str, name: &str, has_ca: bool) {
    draft.mount(volume, path, secret(name));
    if has_ca {
        let mut certificates = secret(name);
        certificates.secret.get_or_insert_default().items = Some(vec![KeyToPath {
            key: "cacerts".into(),
            path: "cacert.crt".into(),
            mode: None,
        }]);
        draft.mount(&format!("{volume}-cert"), "/etc/ssl/certs", certificates);
    }
}

/// The directories to build, after adding the flags that say how to read them.
fn paths(draft: &mut Draft, spec: &GitRepoSpec) -> Result<Vec<String>, Error> {
    if spec.bundles.is_empty() {
        let paths = spec.paths.clone().filter(|paths| !paths.is_empty());
        return Ok(paths.unwrap_or_else(|| vec![".".into()]));
    }
    let texts = || {
        spec.bundles
            .iter()
            .flat_map(|bundle| [bundle.base.text(), bundle.options.text()])
    };
    let is_unused = |separator: &&str| !texts().any(|text| text.contains(separator));
    let separator = SEPARATORS
        .into_iter()
        .find(is_unused)
        .ok_or_else(|| Error::NoSeparator(SEPARATORS.join(" ")))?;
    draft.args(&["--driven-scan", "--driven-scan-sep", separator]);

    let joined = |bundle: &BundlePath| match bundle.options.non_empty() {
        Some(options) => [bundle.base.text(), options].join(separator),
        None => bundle.base.text().to_owned(),
    };
    Ok(spec.bundles.iter().map(joined).collect())
}

fn config_map(name: &str) -> Volume {
    Volume {
        config_map: Some(ConfigMapVolumeSource {
            name: name.into(),
            ..Default::default()
        }),
        ..Default::default()
    }
}
