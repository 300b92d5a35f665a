//! The init container, which runs `fleet gitcloner`.

use kube::ResourceExt;

use super::job::{CHECKOUT, Draft, empty_dir, secret};
use super::{CloneLogin, Inputs, LoginMethod};
use crate::names;

pub fn draft(inputs: &Inputs<'_>) -> Draft {
    let Inputs { repo, settings, .. } = inputs;
    let mut draft = Draft::default();

    draft.args(&["gitcloner"]);
    let operands = [repo.spec.repo.as_str(), "/workspace"];
    let looks_like_flag = repo.spec.repo.starts_with('-');
    if !looks_like_flag {
        draft.args(&operands);
    }
    // A branch or a tag could move before the pod starts, and the Bundles would then carry one
    // commit's label on another's content.
    draft.args(&["--revision", &inputs.trigger.commit]);
    draft.mount(CHECKOUT, "/workspace", empty_dir());
    draft.mount("git-cloner-empty-dir", "/tmp", empty_dir());

    if let Some(login) = inputs.login {
        sign_in(&mut draft, login);
    }
    draft.flag_if(repo.spec.insecure_skip_tls_verify, "--insecure-skip-tls");
    if inputs.git_ca().is_some() {
        draft.args(&["--ca-bundle-file", "/gitjob/cabundle/additional-ca.crt"]);
        draft.mount(
            "additional-ca",
            "/gitjob/cabundle",
            secret(&names::git_ca(&repo.name_any())),
        );
    }

    if looks_like_flag {
        draft.args(&["--"]);
        draft.args(&operands);
    }

    draft.var("FLEET_JSON_OUTPUT", "true");
    draft.proxy_vars(settings);
    if settings.strict_host_keys {
        draft.var("FLEET_KNOWN_HOSTS", inputs.known_hosts);
    }
    draft
}

fn sign_in(draft: &mut Draft, login: &CloneLogin) {
    let (flag, directory, key) = match &login.method {
        LoginMethod::Password { user } => {
            draft.args(&["--username", user]);
            ("--password-file", "/gitjob/credentials", "password")
        }
        LoginMethod::SshKey => ("--ssh-private-key-file", "/gitjob/ssh", "ssh-privatekey"),
        LoginMethod::GitHubApp { app, installation } => {
            draft.args(&["--github-app-id", &app.to_string()]);
            draft.args(&["--github-app-installation-id", &installation.to_string()]);
            (
                "--github-app-key-file",
                "/gitjob/githubapp",
                "github_app_private_key",
            )
        }
    };
    draft.args(&[flag, &format!("{directory}/{key}")]);
    draft.mount("git-credential", directory, secret(&login.secret));
}
