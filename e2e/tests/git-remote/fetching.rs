//! Each transport and protocol version gives exactly the commit that was asked for.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::Result;
use build_pool::{Disk, Pool};
use e2e::sshd::Sshd;
use e2e::{Scratch, random_hex};
use git_remote::{Checkout, Credential, Error, Node, Remote};

use crate::fixture::{Served, client, speak_only_version_0};

/// Each file's text, and each link's target after an arrow.
type Files = BTreeMap<String, String>;

pub struct Cache {
    directory: Scratch,
    pool: Pool,
    client: git_remote::Client,
}

impl Cache {
    pub fn new(bytes: u64) -> Result<Self> {
        let directory = Scratch::new()?;
        let pool = Pool::new(Disk::open(directory.path(), bytes)?, NonZeroUsize::MIN);
        Ok(Self {
            directory,
            pool,
            client: client(),
        })
    }

    /// Reads all that is below `directory`.
    pub async fn read(&self, remote: &Remote, commit: &str, directory: &str) -> Result<Files> {
        let checkout = Checkout::new(
            self.client.clone(),
            self.pool.ticket(""),
            remote.clone(),
            commit,
        );
        let checkout = checkout
            .with_submodules(Box::new(|_| None))
            .with_searched([directory]);
        loop {
            let mut files = Files::new();
            walk(&checkout, directory, &mut files)?;
            if !checkout.fetch_missing().await? {
                return Ok(files);
            }
        }
    }

    /// How many objects and notes it has.
    pub fn count(&self) -> Result<usize> {
        Ok(self.files()?.len())
    }

    /// The file of each object.
    fn files(&self) -> Result<Vec<std::path::PathBuf>> {
        let below = |path: &std::path::Path| -> io::Result<Vec<_>> {
            std::fs::read_dir(path)?
                .map(|entry| Ok(entry?.path()))
                .collect()
        };
        Ok(below(&below(&below(self.directory.path())?[0])?[0])?)
    }
}

fn walk(checkout: &Checkout, directory: &str, files: &mut Files) -> io::Result<()> {
    fn or_nothing<T: Default>(result: io::Result<T>) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(T::default()),
            result => result,
        }
    }
    for (name, node) in or_nothing(checkout.list(directory))? {
        let path = format!("{directory}/{name}")
            .trim_start_matches('/')
            .to_owned();
        if node == Node::Directory {
            walk(checkout, &path, files)?;
        } else {
            let content = or_nothing(checkout.read(&path, usize::MAX))?;
            let arrow = if node == Node::Symlink { "-> " } else { "" };
            files.insert(
                path,
                format!("{arrow}{}", String::from_utf8_lossy(&content)),
            );
        }
    }
    Ok(())
}

pub async fn fetch(remote: &Remote, commit: &str) -> Result<Files> {
    Cache::new(1 << 30)?.read(remote, commit, "").await
}

fn reason(result: Result<Files>) -> &'static str {
    result
        .unwrap_err()
        .downcast_ref::<Error>()
        .unwrap()
        .reason()
}

/// Counts the bytes of every answer from now on.
pub fn count_bytes(served: &Served, version_0: bool) -> Arc<AtomicUsize> {
    let count = Arc::new(AtomicUsize::new(0));
    let shared = Arc::clone(&count);
    served.server.intercept(move |mut request, backend| {
        let count = Arc::clone(&shared);
        async move {
            if version_0 {
                request.headers_mut().remove("git-protocol");
            }
            let answer = backend.answer(request).await;
            count.fetch_add(answer.body().len(), SeqCst);
            answer
        }
    });
    count
}

/// Commits every kind of entry, with files alike enough to be sent as deltas, and then moves the
/// branch on, so that only an annotated tag names the commit.
async fn check_tagged_commit(served: &Served, remote: &Remote) -> Result<()> {
    let repository = &served.repository;
    let long = random_hex(20_000)?;
    let longer = format!("{long} and more");
    repository
        .commit(&[
            ("a/long", &long),
            ("a/größer", &longer),
            ("empty", ""),
            ("target", "a/long"),
        ])
        .await?;
    let target = repository.git(&["rev-parse", "HEAD:target"]).await?;
    for entry in [
        format!("120000,{target},link"),
        format!("160000,{},module", served.commit),
    ] {
        repository
            .git(&["update-index", "--add", "--cacheinfo", &entry])
            .await?;
    }
    repository.git(&["commit", "--message=Odd entries"]).await?;
    let commit = repository.git(&["rev-parse", "HEAD"]).await?;
    repository.tag("v1").await?;
    let untagged = repository.commit(&[("later", "1")]).await?;
    for _ in 0..10 {
        repository.commit(&[("later", &random_hex(8)?)]).await?;
    }

    let expected = [
        ("a/long", &*long),
        ("a/größer", &longer),
        ("empty", ""),
        ("target", "a/long"),
        ("link", "-> a/long"),
    ];
    let expected = expected.map(|(path, text)| (path.to_owned(), text.to_owned()));
    let tag = repository.git(&["rev-parse", "v1"]).await?;
    for has_filters in [false, true] {
        if has_filters {
            repository.allow_filters().await?;
        }
        for revision in [&commit, &tag, &commit[..8]] {
            assert_eq!(fetch(remote, revision).await?, expected.clone().into());
        }
        // A stock server of version 0 does not send this one by its hash.
        assert_eq!(fetch(remote, &untagged).await?["later"], "1");
        assert_eq!(
            reason(fetch(remote, &"1".repeat(40)).await),
            "CommitUnavailable"
        );
    }
    Ok(())
}

#[tokio::test]
async fn over_http_in_both_versions_with_a_password() -> Result<()> {
    for version_0 in [false, true] {
        let served = Served::new().await?;
        served.server.require_basic_auth("user", "password");
        if version_0 {
            speak_only_version_0(&served.server);
        }
        let remote = served
            .remote()
            .with_credential(Credential::basic("user", "password"));
        check_tagged_commit(&served, &remote).await?;
    }
    Ok(())
}

#[tokio::test]
async fn from_a_server_that_insists_on_multi_ack_as_azure_devops_does() -> Result<()> {
    let served = Served::new().await?;
    served.server.intercept(|mut request, backend| async move {
        request.headers_mut().remove("git-protocol");
        if request.method() == "POST"
            && !String::from_utf8_lossy(request.body()).contains("multi_ack")
        {
            return e2e::web::response(400, "");
        }
        backend.answer(request).await
    });
    check_tagged_commit(&served, &served.remote()).await
}

#[tokio::test]
async fn over_ssh_in_both_versions() -> Result<()> {
    for settings in [&["AcceptEnv GIT_PROTOCOL"][..], &[]] {
        let (served, sshd) = (Served::new().await?, Sshd::start_with(settings).await?);
        check_tagged_commit(&served, &served.over_ssh(&sshd)).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_cache_may_be_lost_or_cut_short_at_any_file() -> Result<()> {
    for has_filters in [false, true] {
        let (served, cache) = (Served::new().await?, Cache::new(1 << 30)?);
        if has_filters {
            served.repository.allow_filters().await?;
        }
        let long = random_hex(10_000)?;
        for round in 0..12 {
            let text = format!("{long}{round}");
            let commit = served
                .repository
                .commit(&[("a/long", &text), ("b/same", "1")])
                .await?;
            let files = cache.read(&served.remote(), &commit, "").await?;
            assert_eq!([&files["a/long"], &files["b/same"]], [&text, "1"]);
            for file in cache
                .files()?
                .iter()
                .skip(round % 3)
                .step_by(round / 3 % 3 + 1)
            {
                let content = std::fs::read(file)?;
                std::fs::write(file, &content[..content.len() / 2])?;
            }
            assert_eq!(cache.read(&served.remote(), &commit, "").await?, files);
            if round % 4 == 3 {
                std::fs::remove_dir_all(cache.directory.path())?;
            }
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_full_cache_drops_earlier_commits_and_names_the_remedy_for_one_that_never_fits()
-> Result<()> {
    let (served, cache) = (Served::new().await?, Cache::new(1 << 20)?);
    for _ in 0..6 {
        let text = random_hex(200_000)?;
        let commit = served.repository.commit(&[("file", &text)]).await?;
        assert_eq!(
            cache.read(&served.remote(), &commit, "").await?["file"],
            text
        );
    }
    let files = [("file", &*random_hex(900_000)?), ("deploy/a", "1")];
    let commit = served.repository.commit(&files).await?;
    let error = cache.read(&served.remote(), &commit, "deploy").await;
    assert!(
        error
            .unwrap_err()
            .to_string()
            .contains("raise --cache-size")
    );
    served.repository.allow_filters().await?;
    assert_eq!(
        cache.read(&served.remote(), &commit, "deploy").await?.len(),
        1
    );
    Ok(())
}

#[tokio::test]
async fn one_clients_cache_is_not_for_another() -> Result<()> {
    let (served, mut cache) = (Served::new().await?, Cache::new(1 << 20)?);
    let commit = served.repository.commit(&[("deploy/a", "1")]).await?;
    cache.read(&served.remote(), &commit, "deploy").await?;
    cache.client = git_remote::Client::guarded(&Default::default(), |_| Some("forbidden"))?;
    assert_eq!(
        reason(cache.read(&served.remote(), &commit, "deploy").await),
        "ForbiddenAddress"
    );
    Ok(())
}

#[tokio::test]
async fn a_hash_that_a_modern_server_lacks_fetches_no_history() -> Result<()> {
    let served = Served::new().await?;
    served
        .repository
        .commit(&[("large", &random_hex(100_000)?)])
        .await?;
    let sent = count_bytes(&served, false);
    assert_eq!(
        reason(fetch(&served.remote(), &"1".repeat(40)).await),
        "CommitUnavailable"
    );
    assert!(sent.load(SeqCst) < 1000);
    Ok(())
}

#[tokio::test]
async fn a_submodule_gets_the_credential_only_on_the_same_server() -> Result<()> {
    let (served, other) = (Served::new().await?, Served::new().await?);
    let (library, inner) = (
        served.server.create("library").await?,
        served.server.create("inner").await?,
    );
    inner.commit(&[("c", "3")]).await?;
    library.commit(&[("b", "2")]).await?;
    library
        .add_submodule("in/ner", "../inner.git", &inner)
        .await?;
    other.repository.commit(&[("d", "4")]).await?;
    served
        .repository
        .add_submodule("lib", "../library.git", &library)
        .await?;
    let far = &other.repository;
    let commit = served
        .repository
        .add_submodule("far", far.url(), far)
        .await?;
    served.server.require_basic_auth("user", "password");

    let remote = served
        .remote()
        .with_credential(Credential::basic("user", "password"));
    let files = fetch(&remote, &commit).await?;
    assert_eq!(
        ["lib/b", "lib/in/ner/c", "far/d"].map(|path| &*files[path]),
        ["2", "3", "4"]
    );
    let requests = other.server.requests();
    assert!(
        requests
            .iter()
            .all(|request| !request.headers().contains_key("authorization"))
    );
    Ok(())
}

#[tokio::test]
async fn an_answer_cut_short_is_an_error() -> Result<()> {
    let served = Served::new().await?;
    served.server.intercept(|request, backend| async move {
        let is_fetch = request.method() == "POST";
        let answer = backend.answer(request).await;
        answer.map(|body| {
            if is_fetch {
                body.slice(..body.len() - 30)
            } else {
                body
            }
        })
    });
    assert_eq!(
        reason(fetch(&served.remote(), &served.commit).await),
        "ConnectionLost"
    );
    Ok(())
}
