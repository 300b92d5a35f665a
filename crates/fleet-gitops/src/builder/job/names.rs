//! The names of what a GitRepo owns. They equal Fleet's, so either can take over from the other.

use aws_lc_rs::digest::{SHA256, digest};
use md5::{Digest, Md5};

use crate::api::keys::MAX_LABEL_LEN;

/// The Job for one commit of one repository.
pub fn job(gitrepo: &str, url: &str, commit: &str) -> String {
    let hash = hex::encode(Md5::digest(format!("{url}{commit}")));
    concat(&[gitrepo, &hash[..5]])
}

/// The Job's ServiceAccount, Role and RoleBinding.
pub fn service_account(gitrepo: &str) -> String {
    concat(&["git", gitrepo])
}

/// The ConfigMap that holds `targets`. Only their start is hashed, so a name can be reused.
pub fn targets(gitrepo: &str, targets: &[u8]) -> String {
    let start = targets.get(..100).unwrap_or(targets);
    concat(&[gitrepo, "config", &sha256(start)[..12]])
}

/// The Secret with the certificates that the clone trusts.
pub fn git_ca(gitrepo: &str) -> String {
    format!("{gitrepo}-cabundle")
}

/// The Secret with Rancher's certificates, for chart downloads.
pub fn rancher_ca(gitrepo: &str) -> String {
    format!("{gitrepo}-rancher-cabundle")
}

/// The Secret with the repository's address, if that holds a login. Fleet has no such Secret.
pub fn url(gitrepo: &str) -> String {
    format!("{gitrepo}-repo-url")
}

/// Joins `parts` with dashes. A result that is too long ends in a hash of the whole.
fn concat(parts: &[&str]) -> String {
    let joined = parts.join("-");
    if joined.len() <= MAX_LABEL_LEN {
        return joined;
    }
    let ends_cleanly = matches!(joined.as_bytes()[56], b'a'..=b'z' | b'0'..=b'9');
    let kept = if ends_cleanly { 57 } else { 56 };
    let start: String = joined.chars().take(kept).collect();
    format!(
        "{start}-{}",
        &sha256(joined.as_bytes())[..MAX_LABEL_LEN - 1 - kept]
    )
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_named_after_its_repository_and_commit() {
        let name = job("app", "https://example.com/r.git", &"a".repeat(40));
        assert_eq!(name, "app-fd64d");
    }

    #[test]
    fn a_name_that_fits_is_kept() {
        let name = "a".repeat(59);
        assert_eq!(service_account(&name), format!("git-{name}"));
    }

    #[test]
    fn a_long_name_is_cut_and_hashed() {
        let name = service_account(&"a".repeat(60));
        assert_eq!(name, format!("git-{}-e82b0", "a".repeat(53)));
    }

    #[test]
    fn a_cut_that_would_end_on_a_dash_takes_one_character_less() {
        let name = service_account(&format!("{}-{}", "a".repeat(52), "b".repeat(10)));
        assert_eq!(name, format!("git-{}-4cb32a", "a".repeat(52)));
    }
}
