use git_webhook::RepoUrl;
use proptest::prelude::*;

fn url(text: &str) -> RepoUrl {
    RepoUrl::parse(text).unwrap()
}

#[test]
fn spellings_are_normalised() {
    for (text, normalised) in [
        ("git@GitHub.com:Acme/Shop.git", "github.com/acme/shop"),
        (
            "https://u:p@github.com:443/acme/shop.git/",
            "github.com/acme/shop",
        ),
        (
            "ssh://git@ssh.github.com:443/acme/shop",
            "github.com/acme/shop",
        ),
        (
            "ssh://git@git.example:2222/acme/shop",
            "git.example:2222/acme/shop",
        ),
        ("git.example:2222/acme/shop", "git.example/2222/acme/shop"),
        ("https://git.example/Caf%C3%89?x=1#y", "git.example/café"),
        ("git@git.example:a%20b", "git.example/a%20b"),
        ("https://git.example/a.git.git", "git.example/a.git"),
        ("git@[::1]:a/b", "[::1]/a/b"),
        ("http://[::1]:3000/a/b", "[::1]:3000/a/b"),
        (" ./Local:Path ", "./local:path"),
        ("file:///srv/Shop.git", "file:///srv/shop.git"),
    ] {
        assert_eq!(url(text).to_string(), normalised);
    }
}

#[test]
fn blank_and_oversized_text_is_no_address() {
    assert_eq!(RepoUrl::parse(" \n"), None);
    assert_eq!(RepoUrl::parse(&"a".repeat(2049)), None);
}

#[test]
fn lookalikes_differ() {
    for (one, other) in [
        ("https://github.com/a/b", "https://github.com.example/a/b"),
        (
            "https://github.com/a/b",
            "https://github.com@git.example/a/b",
        ),
        ("https://git.example/a/b", "https://ssh.git.example/a/b"),
        ("https://git.example/a/b", "https://git.example/a/_git/b"),
        ("https://git.example/%FE", "https://git.example/%FF"),
        (
            "https://a.visualstudio.com/p/_git/r",
            "https://a.visualstudio.com.example/p/_git/r",
        ),
    ] {
        assert_ne!(url(one), url(other));
    }
}

#[test]
fn azure_may_leave_out_a_project_named_like_its_repository() {
    for short in [
        "https://dev.azure.com/acme/_git/shop",
        "https://dev.azure.com/acme/DefaultCollection/_git/shop",
        "https://acme.visualstudio.com/DefaultCollection/_git/shop",
    ] {
        assert_eq!(url(short), url("git@ssh.dev.azure.com:v3/acme/shop/shop"));
    }
}

#[test]
fn the_port_can_be_ignored_on_request() {
    for (with, without) in [
        (
            "ssh://git@git.example:2222/a/b:1",
            "https://git.example/a/b:1",
        ),
        ("http://[::1]:3000/a", "http://[::1]/a"),
    ] {
        assert_eq!(url(with).without_port(), url(without));
        assert_eq!(url(without).without_port(), url(without));
    }
}

#[test]
fn a_password_never_prints() {
    for text in [
        "https://user:hunter2@git.example/a/b",
        "https://user:hunter2@git.example:port/a/b",
        "user:hunter2@git.example:a/b",
        "git.example/a/b?token=hunter2",
    ] {
        let url = url(text);
        assert!(!format!("{url} {url:?}").contains("hunter2"), "{text}");
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Repository {
    Plain {
        host: String,
        port: Option<u16>,
        path: String,
    },
    Azure {
        organisation: String,
        project: String,
        name: String,
    },
}

impl Repository {
    fn spellings(&self) -> Vec<String> {
        match self {
            Self::Plain {
                host,
                port: None,
                path,
            } => vec![
                format!("https://{host}/{path}"),
                format!("http://user:secret@{host}:80/{path}.git/?depth=1"),
                format!(
                    " HTTPS://{}:443/{}\n",
                    host.to_uppercase(),
                    path.to_uppercase()
                ),
                format!("https://{host}/{}", path.replace('a', "%61")),
                format!("git://{host}/{path}.git"),
                format!("ssh://git@{host}:22/{path}.git"),
                format!("git@{host}:{path}.git"),
                format!("{host}:/{path}"),
            ],
            Self::Plain {
                host,
                port: Some(port),
                path,
            } => vec![
                format!("https://{host}:{port}/{path}"),
                format!("ssh://git@{host}:{port}/{path}.git"),
            ],
            Self::Azure {
                organisation: org,
                project,
                name,
            } => vec![
                format!("https://{org}@dev.azure.com/{org}/{project}/_git/{name}"),
                format!("https://{org}.visualstudio.com/{project}/_git/{name}"),
                format!("https://{org}.visualstudio.com/DefaultCollection/{project}/_git/{name}"),
                format!("git@ssh.dev.azure.com:v3/{org}/{project}/{name}"),
                format!("ssh://git@ssh.dev.azure.com/v3/{org}/{project}/{name}"),
                format!("{org}@vs-ssh.visualstudio.com:v3/{org}/{project}/{name}"),
            ],
        }
    }
}

/// The alphabets are tiny so that two repositories often differ in one part only.
fn repository() -> impl Strategy<Value = Repository> {
    let port = prop::option::of(2222_u16..2224);
    let plain = (
        "(ssh\\.)?[ab]\\.example",
        port,
        "(2222/|v3/)?a(/_git|/b|-b|git)?",
    )
        .prop_map(|(host, port, path)| Repository::Plain { host, port, path });
    let azure =
        ("[ab]", "a|b|a%20b", "[ab]").prop_map(|(organisation, project, name)| Repository::Azure {
            organisation,
            project,
            name,
        });
    prop_oneof![plain, azure]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_spelling_of_a_repository_is_equal(repository in repository()) {
        let spellings = repository.spellings();
        for spelling in &spellings {
            prop_assert_eq!(url(spelling), url(&spellings[0]), "{}", spelling);
        }
    }

    #[test]
    fn no_two_repositories_are_equal(repositories in prop::collection::vec(repository(), 20)) {
        let mut owners = std::collections::HashMap::new();
        for repository in &repositories {
            for spelling in repository.spellings() {
                let owner = owners.entry(url(&spelling)).or_insert(repository);
                prop_assert_eq!(*owner, repository, "{}", spelling);
            }
        }
    }

    #[test]
    fn any_text_that_is_not_blank_is_an_address(text in r"(ssh://)?[\[\]:/@%.éİa1 ]{0,16}") {
        let parsed = RepoUrl::parse(&text).map(|url| url.without_port());
        prop_assert_eq!(parsed.is_some(), !text.trim().is_empty());
    }
}
