//! Git LFS: a commit has only a pointer to such a file, and neither we nor Fleet follow it.

pub(crate) const PROBLEM: &str =
    "this is a Git LFS pointer, and LFS is not fetched; store the file in Git itself";

pub(crate) fn is_pointer(content: &[u8]) -> bool {
    content.len() < 1024 && content.starts_with(b"version https://git-lfs.github.com/spec/v1")
}

/// Whether Fleet's agent is sure to parse this file of a Bundle. `renders` says that the Bundle has
/// a chart or a kustomization. Without one, the agent parses every manifest.
pub(crate) fn is_parsed(file: &str, renders: bool) -> bool {
    let extension = file.rsplit_once('.').map(|(_, extension)| extension);
    let is_of_renderer = |name| matches!(name, "templates" | "crds" | "kustomization.yaml");
    match extension {
        Some("yaml" | "yml" | "json") => !renders || file.split('/').any(is_of_renderer),
        Some("tgz") => renders && file.split('/').any(|name| name == "charts"),
        _ => false,
    }
}
