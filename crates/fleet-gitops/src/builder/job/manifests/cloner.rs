//! The init container, which runs `fleet gitcloner`.

use kube::ResourceExt;

use super::container::{CHECKOUT, CHECKOUT_DIRECTORY, Draft, empty_dir, secret};
use super::inputs::Inputs;
use crate::builder::job::names;
use crate::credentials::{CloneLogin, LoginMethod};

pub fn draft(inputs: &Inputs<'_>) -> Draft {
    let Inputs { repo, settings, .. } = inputs;
    let mut draft = Draft::default();

    draft.args(&["gitcloner"]);
    let looks_like_flag = inputs.address.without_login().starts_with('-');
    if !looks_like_flag {
        operands(&mut draft, inputs);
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
        operands(&mut draft, inputs);
    }

    draft.var("FLEET_JSON_OUTPUT", "true");
    draft.proxy_vars(settings);
    if settings.strict_host_keys {
        draft.var("FLEET_KNOWN_HOSTS", inputs.known_hosts);
    }
    draft
}

/// What to clone, and where to.
fn operands(draft: &mut Draft, inputs: &Inputs<'_>) {
    if inputs.address.login().is_some() {
        draft.secret_arg("GIT_URL", &names::url(&inputs.repo.name_any()), "url");
    } else {
        draft.args(&[&inputs.address.without_login()]);
    }
    draft.args(&[&format!("/workspace/{CHECKOUT_DIRECTORY}")]);
}

fn sign_in(draft: &mut Draft, login: &CloneLogin) {
    let (flag, directory, key) = match &login.method {
        LoginMethod::Password { has_user } => {
            draft.args(&["--username"]);
            // The user name is often a token.
            if *has_user {
                draft.secret_arg("GIT_USERNAME", &login.secret, "username");
            } else {
                draft.args(&[""]);
            }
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
