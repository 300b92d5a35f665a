use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::PartialObjectMeta;
use kube::runtime::watcher;
use kube::runtime::watcher::Event::{self, Apply, Delete, Init, InitApply, InitDone};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::follow::pump;
use super::*;
use crate::raw::RawObject;

fn stored(name: &str, version: u64, data: &Value) -> RawObject {
    let metadata = json!({
        "namespace": "team", "name": name, "resourceVersion": version.to_string(),
        "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"},
        "managedFields": [{"manager": "kubectl"}],
    });
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    serde_json::from_str(&object.to_string()).unwrap()
}

fn coloured(name: &str, version: u64, colour: &str) -> RawObject {
    stored(name, version, &json!({"colour": colour}))
}

fn colour(object: &ConfigMap) -> String {
    object.data.as_ref().unwrap()["colour"].clone()
}

/// A cache indexed by colour, and its changes so far as `name: old > new`.
fn observed() -> (Cache<ConfigMap>, impl Fn() -> Vec<String>) {
    let changes = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&changes);
    let watch = Watch::all()
        .index("colour", |object| vec![colour(object)])
        .on_change(move |change| {
            let [old, new] =
                [change.old, change.new].map(|version| version.map_or("-".into(), colour));
            log.lock()
                .push(format!("{}: {old} > {new}", change.key.name));
        });
    (watch.into_parts().1, move || {
        std::mem::take(&mut *changes.lock())
    })
}

fn feed<const N: usize>(cache: &Cache<ConfigMap>, events: [Event<RawObject>; N]) {
    for event in events {
        cache.receive(event);
    }
}

#[test]
fn a_relist_reports_only_real_changes_deletions_included() {
    let (cache, changes) = observed();
    let first = ["same", "edited", "deleted"].map(|name| InitApply(coloured(name, 1, "red")));
    feed(&cache, [Init]);
    feed(&cache, first);
    feed(&cache, [InitDone]);
    assert_eq!(changes().len(), 3);

    feed(
        &cache,
        [
            Init,
            InitApply(coloured("same", 1, "red")),
            InitApply(coloured("edited", 5, "blue")),
            InitDone,
        ],
    );
    assert_eq!(changes(), ["edited: red > blue", "deleted: red > -"]);
    assert_eq!(
        cache
            .find("colour", "red")
            .iter()
            .map(|object| Key::of(&**object).name)
            .collect::<Vec<_>>(),
        ["same"]
    );
    assert_eq!(
        (
            cache.find("colour", "blue").len(),
            cache.in_namespace("team").len(),
            cache.in_namespace("tea").len()
        ),
        (1, 2, 0)
    );
}

#[test]
fn bulky_metadata_is_not_cached() {
    let (cache, _) = observed();
    feed(&cache, [Apply(coloured("a", 1, "red"))]);
    let meta = cache.get(&Key::new("team", "a")).unwrap().metadata.clone();
    assert_eq!((meta.annotations, meta.managed_fields), (None, None));
}

#[test]
fn an_undecodable_object_fails_alone_and_can_be_repaired() {
    let (cache, changes) = observed();
    let bad = Key::new("team", "bad");
    feed(
        &cache,
        [
            Init,
            InitApply(stored("bad", 1, &json!([1]))),
            InitApply(coloured("good", 2, "red")),
            InitDone,
        ],
    );
    assert_eq!(changes(), ["bad: - > -", "good: - > red"]);
    assert_eq!(Key::from(&cache.try_get(&bad).unwrap_err().metadata), bad);
    assert_eq!(cache.list().len(), 1);

    feed(&cache, [Apply(coloured("bad", 3, "blue"))]);
    assert_eq!(colour(&cache.get(&bad).unwrap()), "blue");
}

#[test]
fn a_lagging_watch_does_not_undo_a_remembered_write() {
    let (cache, changes) = observed();
    cache.remember(&coloured("a", 5, "new").decode(true).unwrap());
    feed(
        &cache,
        [
            Apply(coloured("a", 3, "old")),
            Delete(coloured("a", 4, "old")),
            Apply(coloured("a", 5, "new")),
        ],
    );
    assert_eq!(changes(), ["a: - > new"]);
}

#[test]
fn a_late_answer_does_not_bring_back_a_deleted_object() {
    let (cache, _) = observed();
    feed(
        &cache,
        [
            Apply(coloured("a", 5, "red")),
            Delete(coloured("a", 6, "red")),
        ],
    );
    cache.remember(&coloured("a", 5, "red").decode(true).unwrap());
    assert!(cache.list().is_empty());
}

#[test]
fn a_recreated_object_is_a_change_of_intent_and_a_status_write_is_not() {
    let version = |uid: &str, resource_version: &str| -> ConfigMap {
        serde_json::from_value(
            json!({"metadata": {"uid": uid, "generation": 1, "resourceVersion": resource_version}}),
        )
        .unwrap()
    };
    let is_of_intent = |old, new| {
        Change {
            key: &Key::cluster("a"),
            old: Some(&old),
            new: Some(&new),
        }
        .is_of_intent()
    };
    assert!(!is_of_intent(version("first", "1"), version("first", "2")));
    assert!(is_of_intent(version("first", "1"), version("second", "2")));
}

#[test]
fn a_metadata_kind_is_watched_as_metadata() {
    assert!(Query::of::<PartialObjectMeta<Secret>>(None, 1).metadata_only);
    assert!(!Query::of::<Secret>(None, 1).metadata_only);
}

#[tokio::test(start_paused = true)]
async fn a_relist_applies_a_changed_filter_to_unchanged_objects() {
    let wanted = Arc::new(Mutex::new("red"));
    let rule = Arc::clone(&wanted);
    let watch = Watch::all().retain(move |object| colour(object) == *rule.lock());
    let (query, cache) = watch.into_parts();
    let lists = Mutex::new(0);
    let open = || {
        *lists.lock() += 1;
        let [red, blue] = ["red", "blue"].map(|name| InitApply(coloured(name, 1, name)));
        let slowly = stream::iter([Init, red, blue, InitDone]).then(async |event| {
            sleep(Duration::from_secs(1)).await;
            Ok(event)
        });
        slowly.chain(stream::pending())
    };
    let after = async |seconds| {
        sleep(Duration::from_secs_f64(seconds)).await;
        let colours: Vec<_> = cache.list().iter().map(|object| colour(object)).collect();
        (colours.join(" "), cache.is_complete(), *lists.lock())
    };
    let change_to = |colour| {
        *wanted.lock() = colour;
        cache.relist();
        assert!(!cache.is_complete());
    };
    let script = async {
        assert_eq!(after(9.0).await, ("red".into(), true, 1));
        change_to("blue");
        assert_eq!(after(3.5).await, ("blue".into(), false, 2));
        // The running list has already passed over the red one.
        change_to("red");
        assert_eq!(after(1.0).await, ("blue".into(), false, 3));
        assert_eq!(after(9.0).await, ("red".into(), true, 3));
    };
    tokio::select! {
        () = pump(open, &query, &cache, || ()) => unreachable!(),
        () = script => {}
    }
}

/// Follows, for five minutes, a server that answers each list with `code`. Returns the seconds
/// between lists, and whether the cache counted as synced.
async fn refused_with(code: u16, optional: bool) -> (Vec<u64>, bool) {
    let lists = Mutex::new(Vec::new());
    let open = || {
        stream::repeat(()).flat_map(|()| {
            lists.lock().push(Instant::now());
            let status = serde_json::from_value(json!({"code": code})).unwrap();
            stream::iter([
                Ok(Init),
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status))),
            ])
        })
    };
    let mut query = Query::of::<ConfigMap>(None, 1);
    query.optional = optional;
    let mut synced = false;
    timeout(
        Duration::from_mins(5),
        pump(open, &query, &observed().0, || synced = true),
    )
    .await
    .unwrap_err();
    let gaps = lists
        .lock()
        .windows(2)
        .map(|pair| (pair[1] - pair[0]).as_secs())
        .collect();
    (gaps, synced)
}

#[tokio::test(start_paused = true)]
async fn backoff_grows_while_lists_fail() {
    for (code, optional) in [(403, false), (403, true), (404, false)] {
        let (gaps, synced) = refused_with(code, optional).await;
        assert!(
            gaps[0] == 0 && gaps[6..].iter().all(|gap| (24..=30).contains(gap)),
            "{gaps:?}"
        );
        assert!(!synced);
    }
}

#[tokio::test(start_paused = true)]
async fn an_absent_optional_kind_counts_as_synced_and_is_asked_for_again() {
    let (gaps, synced) = refused_with(404, true).await;
    assert!(
        synced && gaps.len() > 50 && gaps.iter().all(|gap| *gap == 5),
        "{gaps:?}"
    );
}
