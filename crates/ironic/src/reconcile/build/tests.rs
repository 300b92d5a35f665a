use k8s_openapi::api::core::v1::Container;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseError};
use serde_json::{Value, json};

use super::*;
use crate::fixtures::{children, children_with, contents, ironic, settings, specs};
use crate::pods::{self, variable};
use crate::reconcile::validate::validate;

fn main_pod(children: &Children) -> &PodSpec {
    children.workload.template().unwrap().spec.as_ref().unwrap()
}

fn pod(spec: &Value) -> PodSpec {
    main_pod(&children(&ironic(spec))).clone()
}

fn pre_job_pod(spec: &Value) -> PodSpec {
    let job = children(&ironic(spec)).jobs.unwrap().pre;
    job.spec.unwrap().template.spec.unwrap()
}

fn container(pod: &PodSpec, name: &str) -> Value {
    json!(pods::all_containers(pod).find(|c| c.name == name))
}

fn env(pod: &PodSpec, name: &str, variable: &str) -> Value {
    let container = container(pod, name);
    let mut env = container["env"].as_array().into_iter().flatten();
    let found = env.find(|entry| entry["name"] == variable);
    found.map_or(Value::Null, |entry| entry["value"].clone())
}

#[test]
fn whole_installations_match_their_snapshots() {
    for name in ["empty", "everything", "ha-everything"] {
        let built = children(&ironic(&specs()[name]));
        let jobs = built.jobs.as_ref().map(|jobs| [&jobs.pre, &jobs.post]);
        let objects = json!({
            "workload": built.workload, "service": built.service, "ingress": built.ingress,
            "jobs": jobs, "serviceMonitor": built.service_monitor,
            "networkingDeployment": built.networking_deployment,
            "networkingService": built.networking_service,
        });
        insta::assert_snapshot!(name, serde_saphyr::to_string(&objects).unwrap());
    }
}

#[test]
fn trusting_a_ca_does_not_turn_tls_on() {
    let files = |certificate: &str| {
        let ca = json!({"kind": "ConfigMap", "name": "ca"});
        let pod = pod(&json!({"tls": {"trustedCA": ca, "certificateName": certificate}}));
        ["WEBSERVER_CACERT_FILE", "IRONIC_CACERT_FILE"].map(|name| env(&pod, "ironic", name))
    };
    let bundle = json!("/certs/ca/trusted/bundle.pem");
    assert_eq!(files(""), [bundle.clone(), Value::Null]);
    assert_eq!(files("tls"), [bundle.clone(), bundle.clone()]);
    assert_eq!(
        files("tls-with-ca"),
        [bundle, json!("/certs/ironic/ca.crt")]
    );
}

#[test]
fn without_the_downloader_httpd_need_not_have_the_kernel() {
    let pod = pod(&specs()["no-downloader"]);
    assert_eq!(pod.init_containers, None);
    assert!(!container(&pod, "httpd").to_string().contains("--fail"));
    assert!(container(&pod, "ironic").to_string().contains("--fail"));
}

#[test]
fn keepalived_gets_the_prefix_of_the_dhcp_network() {
    let pod = pod(&specs()["keepalived-dhcp"]);
    let addresses = env(&pod, "keepalived", "KEEPALIVED_VIRTUAL_IPS");
    assert_eq!(addresses, "192.0.2.2,eth0,24");
}

#[test]
fn images_before_35_get_the_older_forms() {
    let at = |version| {
        let mut spec = specs()["dhcp"].clone();
        spec["version"] = json!(version);
        pod(&spec)
    };
    let (old, new) = (at("34.0"), at("35.0"));
    assert_eq!(variable(&old, "OS_JSON_RPC__PORT"), Some("6189"));
    assert_eq!(variable(&old, "IRONIC_JSON_RPC_PORT"), None);
    assert_eq!(variable(&new, "IRONIC_JSON_RPC_PORT"), Some("6189"));
    assert_eq!(
        env(&old, "dnsmasq", "DHCP_RANGE"),
        "192.0.2.10,192.0.2.99,24"
    );
    let dotted = "192.0.2.10,192.0.2.99,255.255.255.0";
    assert_eq!(env(&new, "dnsmasq", "DHCP_RANGE"), dotted);
}

#[test]
fn without_the_host_network_nothing_points_at_the_node() {
    let pod = pod(&specs()["pod-network-exporter"]);
    let text = json!(pod).to_string();
    for unwanted in ["hostNetwork", "hostPort", "hostIP", "\"host\""] {
        assert!(!text.contains(unwanted), "{unwanted}");
    }
    assert!(text.contains("status.podIP"));
}

#[test]
fn merge_mode_keeps_what_an_override_leaves_out() {
    let mount = json!({"name": "extra", "mountPath": "/extra"});
    let merged = pod(&json!({"overrides": {
        "containerOverrideMode": "merge",
        "containers": [{"name": "ironic", "volumeMounts": [mount]}, {"name": "dnsmasq", "args": ["-v"]}],
        "volumes": [{"name": "extra", "emptyDir": {}}],
    }}));
    let mut expected = container(&pod(&json!({})), "ironic");
    expected["volumeMounts"].as_array_mut().unwrap().push(mount);
    assert_eq!(container(&merged, "ironic"), expected);
    assert_eq!(container(&merged, "dnsmasq"), Value::Null);
}

#[test]
fn merge_mode_never_mixes_two_sources_or_handlers() {
    let address = json!({"name": "PROVISIONING_IP", "value": "192.0.2.2"});
    let ironic = container(
        &pod(
            &json!({"overrides": {"containerOverrideMode": "merge", "containers": [{
                "name": "ironic", "env": [address],
                "livenessProbe": {"tcpSocket": {"port": 6385}}, "readinessProbe": {"periodSeconds": 3},
            }]}}),
        ),
        "ironic",
    );
    assert_eq!(ironic["env"][4], address);
    assert_eq!(ironic["livenessProbe"]["exec"], Value::Null);
    assert_eq!(ironic["readinessProbe"]["exec"]["command"][0], "curl");
    assert_eq!(ironic["readinessProbe"]["periodSeconds"], 3);
}

#[test]
fn replace_mode_keeps_nothing_but_the_position() {
    let given = json!({"name": "httpd", "image": "own", "imagePullPolicy": "Never"});
    let pod = pod(&json!({"overrides": {"containers": [given]}}));
    assert_eq!(json!(pod.containers[1]), given);
}

#[test]
fn the_pull_policy_is_kubernetes_default_for_the_image() {
    for (image, policy) in [
        ("ironic", "Always"),
        ("registry:5000/ironic", "Always"),
        ("ironic:latest@sha256:00", "Always"),
        ("registry:5000/ironic:38", "IfNotPresent"),
        ("ironic@sha256:00", "IfNotPresent"),
    ] {
        let pod = pod(&json!({"images": {"ironic": image}}));
        assert_eq!(
            container(&pod, "httpd")["imagePullPolicy"],
            policy,
            "{image}"
        );
    }
}

#[test]
fn a_job_is_placed_like_the_pod_but_gains_no_sidecar() {
    let mut spec = specs()["database-sidecar"].clone();
    let toleration = json!([{"key": "dedicated", "operator": "Exists"}]);
    spec["overrides"]["tolerations"] = toleration.clone();
    let job = pre_job_pod(&spec);
    assert_eq!(job.containers.len(), 1);
    assert_eq!(json!(job.node_selector), spec["nodeSelector"]);
    assert_eq!(json!(job.tolerations), toleration);
    assert_eq!(json!(pod(&spec).tolerations), toleration);
}

#[test]
fn the_operators_settings_reach_the_pod() {
    let settings = Settings {
        cluster_domain: Some(".example.net".into()),
        ramdisk_downloader_image: Some("mirror/downloader".into()),
        downloader_environment: vec![("HTTPS_PROXY", "http://proxy".into())],
        no_service_account_token: Some(false),
        ..Default::default()
    };
    let built = children_with(&ironic(&specs()["networking-service"]), &settings);
    let pod = main_pod(&built);
    let host = "ironic-networking-service.metal3.svc.example.net";
    assert_eq!(variable(pod, "IRONIC_NETWORKING_JSON_RPC_HOST"), Some(host));
    assert_eq!(
        container(pod, "ramdisk-downloader")["image"],
        "mirror/downloader"
    );
    assert_eq!(
        env(pod, "ramdisk-downloader", "HTTPS_PROXY"),
        "http://proxy"
    );
    assert_eq!(pod.automount_service_account_token, None);
}

#[test]
fn an_option_arrives_as_written_under_the_name_that_ironic_reads() {
    let pod = pod(&json!({"extraConfig": [
        {"group": "pxe", "name": "boot-retry-timeout", "value": "60"},
        {"group": "json-rpc", "name": "password", "value": " pa$$word $(IRONIC_HTPASSWD)\n"},
    ]}));
    assert_eq!(variable(&pod, "OS_PXE__BOOT_RETRY_TIMEOUT"), Some("60"));
    let escaped = " pa$$$$word $$(IRONIC_HTPASSWD)\n";
    assert_eq!(variable(&pod, "OS_JSON_RPC__PASSWORD"), Some(escaped));
}

#[test]
fn with_high_availability_images_are_not_announced_at_the_ingress() {
    let pod = pod(&specs()["ha-everything"]);
    let callback = variable(&pod, "IRONIC_EXTERNAL_CALLBACK_URL");
    assert_eq!(callback, Some("https://ironic.example.com"));
    assert_eq!(variable(&pod, "IRONIC_EXTERNAL_HTTP_URL"), None);
}

/// The JSON pointer of every string in `value`.
fn strings(value: &Value, at: &str) -> Vec<String> {
    let below = |(step, value): (String, &Value)| {
        strings(value, &format!("{at}/{}", step.replace('/', "~1")))
    };
    match value {
        Value::String(_) => vec![at.to_owned()],
        Value::Array(items) => (0..)
            .map(|i: usize| i.to_string())
            .zip(items)
            .flat_map(below)
            .collect(),
        Value::Object(fields) => fields
            .keys()
            .cloned()
            .zip(fields.values())
            .flat_map(below)
            .collect(),
        _ => Vec::new(),
    }
}

/// The variables and arguments of every pod, unless the spec is refused.
fn text_in_pods(spec: &Value) -> Option<Vec<String>> {
    let object = json!({"metadata": {"name": "ironic"}, "spec": spec});
    let ironic = serde_json::from_value(object).ok()?;
    let (contents, settings) = (contents(&ironic), settings());
    let built = build(
        &validate(&ironic, &contents, None, &settings).ok()?,
        &contents,
        &settings,
    );
    let jobs = built.jobs.as_ref().map(|jobs| [&jobs.pre, &jobs.post]);
    let all = json!([built.workload, built.networking_deployment, jobs]);
    let mut pointers = strings(&all, "");
    pointers.retain(|at| {
        ["/env/", "/command/", "/args/"]
            .iter()
            .any(|part| at.contains(part))
    });
    let text = |at: &String| all.pointer(at).unwrap().as_str().unwrap().to_owned();
    Some(pointers.iter().map(text).collect())
}

/// The known specs set every field, so this also covers one that is added later.
#[test]
fn no_field_adds_a_line_or_a_reference_to_a_pod() {
    let mut escaped = 0;
    for spec in specs().values() {
        // Overrides use Kubernetes' own types, in which `$(NAME)` keeps its meaning.
        let is_ours = |at: &String| !at.starts_with("/overrides/") || at.contains("/agentImages/");
        for at in strings(spec, "").into_iter().filter(is_ours) {
            let ending_in = |suffix: &str| {
                let mut spec = spec.clone();
                let field = spec.pointer_mut(&at).unwrap();
                *field = format!("{}{suffix}", field.as_str().unwrap().trim_end()).into();
                text_in_pods(&spec)
            };
            for text in ending_in("$(SECRET)").into_iter().flatten() {
                assert!(!text.replace("$$", "").contains("$("), "{at}: {text}");
                escaped += usize::from(text.contains("$$(SECRET)"));
            }
            // An option's value is never pasted into a file, so it may have line breaks.
            if at.starts_with("/extraConfig/") && at.ends_with("/value") {
                continue;
            }
            for suffix in ["\nx", "\rx", "\n-4094"] {
                for text in ending_in(suffix).into_iter().flatten() {
                    assert!(!text.contains(['\n', '\r']), "{at}: {text:?}");
                }
            }
            // A field that accepts free text must also accept the final newline of a YAML block.
            let block = ending_in("\n");
            assert!(block.is_none() || block == ending_in(""), "{at}");
            let is_free_text = ending_in("$x")
                .iter()
                .flatten()
                .any(|text| text.contains("$x"));
            assert!(block.is_some() || !is_free_text, "{at}");
        }
    }
    assert!(escaped > 50, "{escaped}");
}

/// Takes each top-level field from another of the known specs.
fn mixed_specs() -> impl Strategy<Value = Value> {
    let specs = specs();
    let fields = json!(IronicSpec::default());
    let choices = fields.as_object().unwrap().keys().map(|field| {
        let values: Vec<_> = specs
            .values()
            .filter_map(|s| s.get(field))
            .cloned()
            .collect();
        (
            Just(field.clone()),
            prop::option::of(prop::sample::select(values)),
        )
    });
    choices.collect::<Vec<_>>().prop_map(|chosen| {
        let chosen = chosen.into_iter();
        chosen
            .filter_map(|(field, value)| Some((field, value?)))
            .collect()
    })
}

fn mounts_exist(pod: &PodSpec) -> bool {
    let mut mounts = pods::all_containers(pod).flat_map(|c| c.volume_mounts.iter().flatten());
    mounts.all(|mount| pod.volumes.iter().flatten().any(|v| v.name == mount.name))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6385),
        failure_persistence: None,
        max_global_rejects: 10_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_port_and_volume_that_is_named_exists(spec in mixed_specs()) {
        let ironic = ironic(&spec);
        let (contents, settings) = (contents(&ironic), settings());
        let valid = validate(&ironic, &contents, None, &settings)
            .map_err(|violations| TestCaseError::reject(violations.to_string()))?;
        let built = build(&valid, &contents, &settings);

        let declared = |c: &Container| c.ports.clone().into_iter().flatten().map(|p| json!(p.name));
        let declared: Vec<_> = main_pod(&built).containers.iter().flat_map(declared).collect();
        let served = built.service.spec.clone().unwrap().ports.unwrap();
        for port in &served {
            prop_assert!(declared.contains(&json!(port.target_port)), "{port:?}");
        }
        let (ingress, monitor) = (json!(built.ingress), json!(built.service_monitor));
        let paths = ingress["spec"]["rules"][0]["http"]["paths"].as_array().into_iter().flatten();
        let routed = paths.map(|path| &path["backend"]["service"]["port"]["name"]);
        for name in routed.chain(monitor.pointer("/spec/endpoints/0/port")) {
            prop_assert!(served.iter().any(|port| json!(port.name) == *name), "{name}");
        }

        prop_assert!(mounts_exist(main_pod(&built)));
        prop_assert!(built.jobs.is_none() || mounts_exist(&pre_job_pod(&spec)));
    }
}
