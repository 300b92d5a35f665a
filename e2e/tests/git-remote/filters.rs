//! A server that takes filters sends only what is read.

use std::sync::atomic::Ordering::SeqCst;

use anyhow::Result;
use e2e::random_hex;

use crate::fetching::{Cache, count_bytes, fetch};
use crate::fixture::Served;

#[tokio::test]
async fn only_what_is_read_and_what_has_changed_is_sent() -> Result<()> {
    for (version_0, has_filters) in [(false, false), (false, true), (true, false), (true, true)] {
        let (served, cache) = (Served::new().await?, Cache::new(1 << 30)?);
        let (repository, sent) = (&served.repository, count_bytes(&served, version_0));
        if has_filters {
            repository.allow_filters().await?;
        }
        repository
            .commit(&[("picture", &random_hex(400_000)?)])
            .await?;
        let text = random_hex(40_000)?;
        let files = [
            ("picture", &*random_hex(400_000)?),
            ("deploy/a", &text),
            ("deploy/b", "1"),
        ];
        let first = repository.commit(&files).await?;
        assert_eq!(
            cache.read(&served.remote(), &first, "deploy").await?.len(),
            2
        );
        let most = if has_filters { 40_000 } else { 300_000 };
        assert!(sent.swap(0, SeqCst) < most, "{version_0} {has_filters}");

        let second = repository.commit(&[("deploy/b", "2")]).await?;
        assert_eq!(
            cache.read(&served.remote(), &second, "deploy").await?["deploy/b"],
            "2"
        );
        assert!(sent.swap(0, SeqCst) < 3000, "{version_0} {has_filters}");
        assert_eq!(
            cache.read(&served.remote(), &first, "deploy").await?["deploy/a"],
            text
        );
        assert_eq!(sent.load(SeqCst), 0);
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_filters_but_keeps_its_blobs_is_asked_for_whole_commits() -> Result<()> {
    let served = Served::new().await?;
    served.repository.allow_filters().await?;
    served.server.intercept(|request, backend| async move {
        let body = String::from_utf8_lossy(request.body()).into_owned();
        let mut answer = backend.answer(request).await;
        if body.contains("want") && !body.contains("deepen") {
            *answer.body_mut() = "0014ERR not our ref\n".into();
        }
        answer
    });
    let commit = served.repository.commit(&[("a", "1")]).await?;
    assert_eq!(fetch(&served.remote(), &commit).await?["a"], "1");
    Ok(())
}

#[tokio::test]
async fn directories_beside_what_is_read_are_not_sent_and_those_below_it_come_together()
-> Result<()> {
    let (served, cache) = (Served::new().await?, Cache::new(1 << 20)?);
    served.repository.allow_filters().await?;
    let sent = count_bytes(&served, false);
    let beside: Vec<_> = (0..300)
        .map(|index| format!("beside/{index}/{index}"))
        .collect();
    let deep = "deploy/a/b/c/d/e/f";
    let push = async |paths: Vec<&str>, text| -> Result<_> {
        let files: Vec<_> = paths.into_iter().map(|path| (path, text)).collect();
        let commit = served.repository.commit(&files).await?;
        let posts = || {
            served
                .server
                .requests()
                .iter()
                .filter(|request| request.method() == "POST")
                .count()
        };
        let before = posts();
        assert_eq!(
            cache.read(&served.remote(), &commit, "deploy").await?[deep],
            text
        );
        Ok((posts() - before, sent.swap(0, SeqCst)))
    };
    let all = || beside.iter().map(String::as_str).chain([deep]).collect();

    // The commit, its root, the directories from `deploy` down, and the file.
    assert!(matches!(push(all(), "1").await?, (4, ..2000)));
    assert!(matches!(push(vec![deep], "2").await?, (2, ..2000)));
    // These changes alone are more than the cache holds.
    push(all(), "3").await.map(drop)
}

#[tokio::test]
async fn a_filter_that_the_server_refuses_gives_way_to_a_weaker_one() -> Result<()> {
    for refused in ["uploadpackfilter.tree.allow", "uploadpackfilter.allow"] {
        let served = Served::new().await?;
        served.repository.allow_filters().await?;
        served.repository.configure(refused, "false").await?;
        let commit = served.repository.commit(&[("deploy/a", "1")]).await?;
        let files = Cache::new(1 << 20)?
            .read(&served.remote(), &commit, "deploy")
            .await?;
        assert_eq!(files["deploy/a"], "1");
    }
    Ok(())
}

#[tokio::test]
async fn a_hash_that_jgit_calls_not_valid_is_looked_for_in_the_history() -> Result<()> {
    let served = Served::new().await?;
    let commit = served.repository.commit(&[("a", "1")]).await?;
    let tip = served.repository.commit(&[("a", "2")]).await?;
    served.server.intercept(move |request, backend| {
        let body = String::from_utf8_lossy(request.body());
        let is_refused = body.contains("want") && !body.contains(&tip);
        async move {
            let answer = backend.answer(request).await;
            answer.map(|body| {
                if is_refused {
                    "001bERR want abc not valid\n".into()
                } else {
                    body
                }
            })
        }
    });
    assert_eq!(fetch(&served.remote(), &commit).await?["a"], "1");
    let missing = fetch(&served.remote(), &"1".repeat(40)).await.unwrap_err();
    assert!(missing.to_string().contains("does not have"), "{missing}");
    Ok(())
}
