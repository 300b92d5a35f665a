use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{children_with, contents, ironic, settings, specs};
use crate::linked::Content;
use crate::reconcile::build::Workload;
use crate::settings::Settings;

fn built(spec: &Value, settings: &Settings) -> Deployment {
    match children_with(&ironic(spec), settings).workload {
        Workload::Single(deployment) => *deployment,
        Workload::HighlyAvailable(_) => unreachable!(),
    }
}

/// The Deployment as an earlier release built it: with a service account token, and with `$` not
/// escaped.
fn built_earlier(spec: &Value, settings: &Settings) -> Deployment {
    let text = json!(built(spec, settings)).to_string();
    let mut live: Deployment = serde_json::from_str(&text.replace("$$$$", "$$")).unwrap();
    let pod = live.template_mut().spec.as_mut().unwrap();
    pod.automount_service_account_token = None;
    live.labels_mut().remove(TEMPLATE_LABEL);
    live
}

fn kept(spec: &Value, settings: &Settings, live: &Deployment) -> Option<PodTemplateSpec> {
    held(&built(spec, settings), live, &contents(&ironic(spec)))
}

fn image(template: &PodTemplateSpec) -> Value {
    json!(template)["spec"]["containers"][0]["image"].take()
}

fn password() -> Value {
    json!({"extraConfig": [{"name": "password", "value": "pa$$word"}]})
}

#[test]
fn a_fix_waits_for_any_change_of_the_spec() {
    let live = built_earlier(&password(), &settings());
    assert_eq!(
        kept(&password(), &settings(), &live).as_ref(),
        live.template()
    );

    let mut changed = password();
    changed["networking"] = json!({"prometheusExporterPort": 1});
    assert_eq!(kept(&changed, &settings(), &live), None);
}

#[test]
fn an_edit_of_the_template_that_we_wrote_is_not_held() {
    let mut live = built(&password(), &settings());
    live.template_mut().spec.as_mut().unwrap().host_network = None;
    assert_eq!(kept(&password(), &settings(), &live), None);
}

#[test]
fn a_new_password_restarts_a_held_pod_without_its_fixes() {
    let expected = built_earlier(&password(), &settings());
    let mut live = expected.clone();
    let metadata = live.template_mut().metadata.as_mut().unwrap();
    metadata.annotations = Some([(Role::Api.annotation().into(), "old".into())].into());
    let kept = kept(&password(), &settings(), &live);
    assert_eq!(kept.as_ref(), expected.template());
}

#[test]
fn a_held_pod_follows_an_image_that_was_asked_for_and_no_default() {
    let with_image = |image: &str| Settings {
        ironic_image: Some(image.to_owned()),
        ..settings()
    };
    let live = built_earlier(&json!({}), &with_image("mirror/ironic:1"));
    let follows = |settings| image(&kept(&json!({}), &settings, &live).unwrap());
    assert_eq!(follows(settings()), "mirror/ironic:1");
    assert_eq!(follows(with_image("mirror/ironic:2")), "mirror/ironic:2");
}

#[test]
fn a_held_pod_gets_the_variables_of_a_version_that_was_asked_for() {
    let at = |version: &str| Settings {
        ironic_version: version.parse().unwrap(),
        ..settings()
    };
    let spec = &specs()["dhcp"];
    let kept = kept(spec, &at("35.0"), &built_earlier(spec, &at("34.0")));
    assert_eq!(kept.as_ref(), built_earlier(spec, &at("35.0")).template());
}

#[test]
fn upstreams_digest_of_a_switch_secret_stays_until_the_secret_changes() {
    let ironic = ironic(&specs()["networking-service-own-secrets"]);
    let deployment = children_with(&ironic, &settings()).networking_deployment;
    let wanted = deployment.unwrap().template().unwrap().clone();
    let after_refresh = |content: &[u8]| {
        let data = [("switch-configs.conf", content)].into();
        let unsalted = Content::new(crate::api::SourceKind::Secret, "switches", &data);
        let (mut live, role) = (wanted.clone(), Role::SwitchConfig);
        let annotations = live
            .metadata
            .as_mut()
            .unwrap()
            .annotations
            .as_mut()
            .unwrap();
        annotations.insert(role.annotation().into(), unsalted.version(role).into());
        refresh(&mut live, &wanted, &contents(&ironic));
        live
    };
    assert_ne!(after_refresh(b"[switch:one]"), wanted);
    assert_eq!(after_refresh(b"[switch:earlier]"), wanted);
}

#[test]
fn pods_without_a_record_are_behind_only_if_that_is_certain() {
    let running = built(&json!({}), &settings());
    let is_behind = |spec: &Value, ready: &str, observed: i64| {
        let mut ironic = ironic(spec);
        ironic.metadata.generation = Some(2);
        let condition = json!({
            "type": "Ready", "status": ready, "observedGeneration": observed,
            "reason": "", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        ironic.status = serde_json::from_value(json!({"conditions": [condition]})).unwrap();
        let recorded = first_record(&ironic, running.template());
        recorded[SPEC_LABEL].as_deref() == Some(EARLIER_SPEC)
    };
    assert!(!is_behind(&json!({}), "True", 2));
    assert!(!is_behind(&json!({}), "False", 2));
    assert!(is_behind(&json!({}), "True", 1));
    assert!(is_behind(&specs()["database"], "False", 2));
}

#[test]
fn a_bundle_is_pending_until_the_template_changes() {
    let bundles = |digest: &str| [(Role::TrustedCa.annotation().into(), digest.into())].into();
    let mut live = built(&specs()["ca-key"], &settings());
    let first = LoadedBundles::of(&live, &bundles("first"));
    assert!(first.are_current);
    live.labels_mut().insert(CA_LABEL.into(), first.label);
    assert!(!LoadedBundles::of(&live, &bundles("second")).are_current);

    live.template_mut().metadata.as_mut().unwrap().annotations = Some(bundles("first"));
    assert!(LoadedBundles::of(&live, &bundles("second")).are_current);
    // With no label yet, a digest in the template says what the pod has read.
    live.labels_mut().remove(CA_LABEL);
    assert!(!LoadedBundles::of(&live, &bundles("second")).are_current);
}
