use std::time::Duration;

use git_remote::Address;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::{Value, json};

use super::*;
use crate::api::{GitRepo, SecretHashes, Trigger};
use crate::args::JobSettings;
use crate::builder::run::Attempt;
use crate::credentials::{CloneLogin, LoginMethod};

/// Owns what [`Inputs`] borrows.
struct Case {
    settings: JobSettings,
    repo: GitRepo,
    trigger: Trigger,
    retries: u32,
    login: Option<CloneLogin>,
    known_hosts: &'static str,
    helm: HelmOptions,
    rancher_ca: &'static str,
    controller_pod: PodSpec,
}

impl Case {
    fn new(mut spec: Value) -> Self {
        spec["repo"] = json!("https://example.com/r.git");
        let metadata = json!({"name": "app", "namespace": "team", "uid": "1234"});
        Self {
            settings: JobSettings {
                oci_storage: true,
                strict_host_keys: true,
                conflict_retries: 1,
                bundle_concurrency: 4,
                shard_node_selector: [("pool".into(), "east".into())].into(),
                ..JobSettings::default()
            },
            repo: serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap(),
            trigger: Trigger {
                commit: "a".repeat(40),
                generation: 1,
                ..Trigger::default()
            },
            retries: 0,
            login: None,
            known_hosts: "",
            helm: HelmOptions::default(),
            rancher_ca: "",
            controller_pod: PodSpec::default(),
        }
    }

    fn build(&self) -> Result<Desired, Error> {
        build(&Inputs {
            settings: &self.settings,
            repo: &self.repo,
            trigger: &self.trigger,
            image: "rancher/fleet:dev",
            address: &Address::parse(&self.repo.spec.repo).unwrap(),
            attempt: Attempt {
                retries: self.retries,
                ..Attempt::default()
            },
            login: self.login.as_ref(),
            known_hosts: self.known_hosts,
            helm: self.helm,
            rancher_ca: self.rancher_ca.as_bytes(),
            controller_pod: &self.controller_pod,
            now: Timestamp::from_second(1_700_000_000).unwrap(),
        })
    }

    fn yaml(&self) -> String {
        let desired = self.build().unwrap();
        let objects = json!([
            desired.job,
            desired.service_account,
            desired.role,
            desired.role_binding,
            desired.targets,
            desired.git_ca,
            desired.rancher_ca,
        ]);
        serde_saphyr::to_string(&objects).unwrap()
    }

    fn pod(&self) -> PodSpec {
        self.build()
            .unwrap()
            .job
            .spec
            .unwrap()
            .template
            .spec
            .unwrap()
    }

    fn cloner(&self) -> Container {
        self.pod().init_containers.unwrap().remove(0)
    }

    /// The bundler's arguments after the ones that are always there.
    fn bundler_args(&self) -> String {
        let args = self.pod().containers.remove(0).args.unwrap().join(" ");
        args.split_once("--target-namespace  ")
            .unwrap()
            .1
            .to_owned()
    }
}

#[test]
fn a_bare_gitrepo() {
    insta::assert_snapshot!(Case::new(json!({})).yaml());
}

#[test]
fn a_gitrepo_with_every_option() {
    let mut case = Case::new(json!({
        "branch": "main", "paths": ["a", "b/*"], "targetNamespace": "shop", "serviceAccount": "deployer",
        "caBundle": "b3duIENB", "insecureSkipTLSVerify": true, "ociRegistrySecret": "registry",
        "helmSecretName": "charts", "helmRepoURLRegex": "^https://charts", "forceSyncGeneration": 7,
        "paused": true, "keepResources": true, "deleteNamespace": true,
        "correctDrift": {"enabled": true, "force": true, "keepFailHistory": true},
    }));
    case.repo.metadata.labels = Some(
        [
            (crate::api::keys::SHARD.into(), "east".into()),
            ("team".into(), "shop".into()),
        ]
        .into(),
    );
    case.settings.debug = true;
    case.settings.image_scan = true;
    case.settings.timeout = Some(Duration::from_mins(10));
    case.settings.proxy = vec![("HTTPS_PROXY", "http://proxy.example:3128".into())];
    case.trigger.force_sync = 7;
    case.trigger.secrets = SecretHashes {
        client: Some("c1".into()),
        helm: Some("h1".into()),
        helm_for_paths: None,
    };
    case.retries = 2;
    case.login = Some(CloneLogin {
        secret: "git".into(),
        method: LoginMethod::Password { has_user: true },
    });
    case.known_hosts = "example.com ssh-ed25519 AAAA";
    case.helm.plain_http = true;
    case.rancher_ca = "Rancher CA";
    case.controller_pod = serde_json::from_value(json!({
        "containers": [], "nodeSelector": {"role": "infra"},
        "tolerations": [{"key": "infra", "operator": "Exists"}], "imagePullSecrets": [{"name": "pull"}],
    }))
    .unwrap();
    insta::assert_snapshot!(case.yaml());
}

#[test]
fn the_clone_is_of_the_resolved_commit_whatever_the_spec_follows() {
    for spec in [
        json!({}),
        json!({"branch": "main"}),
        json!({"branch": "main", "revision": "v1"}),
    ] {
        let args = Case::new(spec).cloner().args.unwrap();
        assert_eq!(args[3..], ["--revision", &"a".repeat(40)]);
    }
}

#[test]
fn keys_are_mounted_where_the_cloner_is_told_to_look() {
    let app = LoginMethod::GitHubApp {
        app: 1,
        installation: 2,
    };
    for (method, flags, directory) in [
        (
            LoginMethod::SshKey,
            "--ssh-private-key-file /gitjob/ssh/ssh-privatekey",
            "/gitjob/ssh",
        ),
        (
            app,
            "--github-app-id 1 --github-app-installation-id 2 --github-app-key-file /gitjob/githubapp/github_app_private_key",
            "/gitjob/githubapp",
        ),
    ] {
        let mut case = Case::new(json!({}));
        case.login = Some(CloneLogin {
            secret: "git".into(),
            method,
        });
        let cloner = case.cloner();
        assert_eq!(cloner.args.unwrap()[5..].join(" "), flags);
        assert_eq!(cloner.volume_mounts.unwrap()[2].mount_path, directory);
    }
}

#[test]
fn a_login_in_the_address_reaches_the_pod_only_through_a_secret() {
    let mut case = Case::new(json!({}));
    case.repo.spec.repo = "https://token@example.com/r.git".into();
    let desired = case.build().unwrap();
    assert!(!json!(desired.job).to_string().contains("token"));
    assert_eq!(case.cloner().args.unwrap()[1], "$(GIT_URL)");
    assert_eq!(
        desired.url.unwrap().data.unwrap()["url"].0,
        case.repo.spec.repo.as_bytes()
    );
}

#[test]
fn the_cloner_gets_no_host_keys_when_checks_are_off() {
    let mut case = Case::new(json!({}));
    case.known_hosts = "example.com ssh-ed25519 AAAA";
    case.settings.strict_host_keys = false;
    assert!(
        case.cloner()
            .env
            .unwrap()
            .iter()
            .all(|var| var.name != "FLEET_KNOWN_HOSTS")
    );
}

#[test]
fn a_helm_secret_with_certificates_wins_over_ranchers() {
    let mut case = Case::new(json!({"helmSecretName": "charts"}));
    case.helm = HelmOptions {
        has_ca: true,
        insecure: true,
        plain_http: false,
    };
    case.rancher_ca = "Rancher CA";
    case.settings.oci_storage = false;

    assert_eq!(
        case.bundler_args(),
        "--password-file /etc/fleet/helm/password --ssh-privatekey-file /etc/fleet/helm/ssh-privatekey \
         --cacerts-file /etc/fleet/helm/cacerts --helm-insecure-skip-tls -- app ."
    );
    assert!(
        case.pod()
            .volumes
            .unwrap()
            .iter()
            .any(|volume| volume.name == "helm-secret-cert")
    );
    let desired = case.build().unwrap();
    assert!(desired.rancher_ca.is_none());
    assert_eq!(
        desired.git_ca.unwrap().data.unwrap()["additional-ca.crt"].0,
        b"Rancher CA"
    );
}

#[test]
fn credentials_by_path_win_over_the_plain_helm_secret() {
    let case = Case::new(json!({"helmSecretName": "all", "helmSecretNameForPaths": "each"}));
    assert_eq!(
        case.bundler_args(),
        "--helm-credentials-by-path-file /etc/fleet/helm/secrets-path.yaml --oci-registry-secret  -- app ."
    );
}

#[test]
fn listed_bundles_are_joined_by_a_character_that_they_do_not_use() {
    let bundles = json!([{"base": "a:b"}, {"base": "c", "options": "x,y.yaml"}]);
    assert_eq!(
        Case::new(json!({"bundles": bundles, "paths": ["ignored"]})).bundler_args(),
        "--oci-registry-secret  --driven-scan --driven-scan-sep | -- app a:b c|x,y.yaml"
    );
    let hopeless = Case::new(json!({"bundles": [{"base": ":,|", "options": "?<>"}]}));
    assert!(matches!(hopeless.build(), Err(Error::NoSeparator(_))));
}

#[test]
fn targets_are_written_as_fleet_writes_them() {
    let default = Case::new(json!({})).build().unwrap().targets;
    assert_eq!(default.name_any(), "app-config-fae44897c8d5");

    let selector = json!({"matchExpressions": [{"key": "k", "operator": "Exists"}], "matchLabels": {"a": "b"}});
    let targets = json!([{"clusterGroup": "", "clusterSelector": selector, "name": "n"}, {"clusterSelector": {}}]);
    let own = Case::new(json!({"targets": targets}))
        .build()
        .unwrap()
        .targets;
    let list = r#"[{"name":"n","clusterSelector":{"matchLabels":{"a":"b"},"matchExpressions":[{"key":"k","operator":"Exists"}]}},{"clusterSelector":{}}]"#;
    assert_eq!(
        str::from_utf8(&own.binary_data.unwrap()["targets.yaml"].0).unwrap(),
        format!(r#"{{"targets":{list},"targetRestrictions":{list}}}"#)
    );
}
