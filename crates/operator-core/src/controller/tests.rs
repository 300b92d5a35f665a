use std::sync::Arc;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;
use crate::metrics::Metrics;

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("broken")]
struct Broken(Retry);

impl Failure for Broken {
    fn reason(&self) -> &'static str {
        "Broken"
    }

    fn retry(&self) -> Retry {
        self.0
    }
}

/// A controller with two workers whose reconciles take `reconcile_time`, on the test's paused
/// clock.
struct Rig {
    queue: Queue,
    metrics: Metrics,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
    starts: Arc<Mutex<Vec<(String, Duration)>>>,
}

impl Rig {
    /// `result` gets the key's name and the number of its earlier reconciles.
    fn start(reconcile_time: Duration, result: fn(&str, usize) -> Result<Next, Broken>) -> Self {
        Self::with(|controller| controller, reconcile_time, result)
    }

    fn with(
        configure: fn(Controller) -> Controller,
        reconcile_time: Duration,
        result: fn(&str, usize) -> Result<Next, Broken>,
    ) -> Self {
        let (queue, metrics, shutdown) =
            (Queue::new(), Metrics::default(), CancellationToken::new());
        let starts = Arc::new(Mutex::new(Vec::<(String, Duration)>::new()));
        let (log, origin) = (Arc::clone(&starts), Instant::now());
        let controller = Controller::new("test", "Widget", &queue)
            .concurrency(2)
            .backoff(Backoff::new(10 * SECOND, 40 * SECOND));
        let task = tokio::spawn(configure(controller).run(
            ReconcileMetrics::register(&metrics),
            shutdown.clone(),
            move |key| {
                let earlier = log
                    .lock()
                    .iter()
                    .filter(|(name, _)| *name == key.name)
                    .count();
                log.lock().push((key.name.clone(), origin.elapsed()));
                async move {
                    sleep(reconcile_time).await;
                    result(&key.name, earlier)
                }
            },
        ));
        Self {
            queue,
            metrics,
            shutdown,
            task,
            starts,
        }
    }

    fn add(&self, name: &str) {
        self.queue.add(Key::cluster(name));
    }

    /// The seconds at which reconciles started for keys that begin with `prefix`.
    fn starts(&self, prefix: &str) -> Vec<u64> {
        self.starts
            .lock()
            .iter()
            .filter(|(name, _)| name.starts_with(prefix))
            .map(|(_, at)| at.as_secs())
            .collect()
    }

    fn has_series(&self, line: &str) -> bool {
        self.metrics
            .encode()
            .unwrap()
            .lines()
            .any(|series| series == line)
    }
}

#[tokio::test(start_paused = true)]
async fn triggers_during_a_reconcile_become_one_reconcile_after_it() {
    let rig = Rig::start(10 * SECOND, |_, _| Ok(Next::Wait));
    for _ in 0..4 {
        rig.add("a");
        sleep(SECOND).await;
    }
    sleep(100 * SECOND).await;
    assert_eq!(rig.starts("a"), [0, 10]);
    assert!(
        rig.has_series(
            r#"controller_runtime_reconcile_total{controller="test",result="success"} 2"#
        )
    );
}

#[tokio::test(start_paused = true)]
async fn concurrency_is_bounded() {
    let rig = Rig::start(10 * SECOND, |_, _| Ok(Next::Wait));
    (0..5).for_each(|n| rig.add(&format!("key{n}")));
    sleep(100 * SECOND).await;
    assert_eq!(rig.starts("key"), [0, 0, 10, 10, 20]);
}

#[tokio::test(start_paused = true)]
async fn backoff_grows_to_its_cap_and_restarts_after_a_success() {
    let rig = Rig::start(Duration::ZERO, |_, earlier| match earlier {
        4 => Ok(Next::After(100 * SECOND)),
        6 => Ok(Next::Wait),
        _ => Err(Broken(Retry::Backoff)),
    });
    rig.add("a");
    sleep(1000 * SECOND).await;
    let gaps: Vec<_> = rig
        .starts("a")
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .collect();
    let expected = [7..=11, 15..=21, 31..=41, 31..=41, 99..=101, 7..=11];
    assert_eq!(gaps.len(), expected.len(), "{gaps:?}");
    assert!(
        gaps.iter()
            .zip(expected)
            .all(|(gap, range)| range.contains(gap)),
        "{gaps:?}"
    );
    assert!(
        rig.has_series(r#"quintet_reconcile_failures_total{controller="test",reason="Broken"} 5"#)
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_rechecks_and_stalling_needs_a_trigger() {
    let rig = Rig::start(Duration::ZERO, |name, _| {
        Err(Broken(if name == "waits" {
            Retry::Wait(30 * SECOND)
        } else {
            Retry::Stall
        }))
    });
    rig.add("waits");
    rig.add("stalls");
    sleep(70 * SECOND).await;
    rig.add("stalls");
    sleep(SECOND).await;
    assert_eq!(rig.starts("waits"), [0, 30, 60]);
    assert_eq!(rig.starts("stalls"), [0, 70]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_finishes_the_running_reconcile_and_starts_no_other() {
    let mut rig = Rig::start(10 * SECOND, |_, _| Ok(Next::After(Duration::ZERO)));
    rig.add("a");
    sleep(SECOND).await;
    rig.shutdown.cancel();
    (&mut rig.task).await.unwrap();
    assert_eq!(rig.starts("a"), [0]);
    assert!(rig.has_series(
        r#"controller_runtime_reconcile_total{controller="test",result="requeue_after"} 1"#
    ));
}

#[tokio::test(start_paused = true)]
async fn a_panicking_reconcile_ends_the_controller() {
    let rig = Rig::start(Duration::ZERO, |_, _| panic!("on purpose"));
    rig.add("a");
    assert!(rig.task.await.unwrap_err().is_panic());
}

#[tokio::test(start_paused = true)]
async fn an_overdue_reconcile_frees_its_worker_up_to_a_bound() {
    let rig = Rig::with(
        |controller| controller.patience(SECOND),
        100 * SECOND,
        |_, _| Ok(Next::Wait),
    );
    for index in 0..18 {
        rig.add(&format!("a{index}"));
    }
    sleep(300 * SECOND).await;
    assert_eq!(
        rig.starts("a"),
        [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7, 100, 100]
    );
}
