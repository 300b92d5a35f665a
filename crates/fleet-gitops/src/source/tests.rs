use std::sync::Arc;
use std::time::Duration;

use git_remote::{Credential, Ref, Remote};
use jiff::Timestamp;
use operator_core::Key;
use tokio::time::Instant;

use super::schedule::{Answer, Interest, Lookup, Schedule};

const INTERVAL: Duration = Duration::from_secs(15);

/// A schedule with a clock of its own, and a remote that answers at once.
struct Simulation {
    schedule: Schedule,
    now: Instant,
    answer: Result<&'static str, &'static str>,
    jitter: f64,
}

impl Simulation {
    fn new() -> Self {
        Self {
            schedule: Schedule::default(),
            now: Instant::now(),
            answer: Ok("a"),
            jitter: 0.0,
        }
    }

    fn follow(&mut self, name: usize, interest: &Interest) -> Option<Answer> {
        self.schedule.follow(&key(name), interest.clone())
    }

    fn commit(&mut self, name: usize, interest: &Interest) -> Result<String, String> {
        self.follow(name, interest).unwrap().commit
    }

    /// Returns the GitRepos that would be woken.
    fn finish(&mut self, lookup: Lookup) -> Vec<Key> {
        let answer = self.answer.map(str::to_owned).map_err(str::to_owned);
        let now = (self.now, Timestamp::UNIX_EPOCH);
        let served = self
            .schedule
            .finish(lookup, |_| answer.clone(), now, self.jitter);
        served
            .into_iter()
            .filter(|served| served.is_news)
            .map(|served| served.key)
            .collect()
    }

    /// Lets `seconds` pass, and returns the second at which each lookup was made.
    fn run(&mut self, seconds: u64) -> Vec<u64> {
        let (start, mut made) = (self.now, Vec::new());
        let end = start + Duration::from_secs(seconds);
        while let Some(due) = self.schedule.next_due(self.now).filter(|due| *due < end) {
            self.now = self.now.max(due);
            for lookup in self.schedule.start_due(self.now) {
                made.push((self.now - start).as_secs());
                self.finish(lookup);
            }
        }
        self.now = end;
        made
    }

    fn start_one(&mut self) -> Lookup {
        let [lookup] = self.schedule.start_due(self.now).try_into().unwrap();
        lookup
    }
}

fn key(name: usize) -> Key {
    Key::new("team", name.to_string())
}

fn interest(repository: usize) -> Interest {
    Interest {
        remote: Remote::new(&format!("http://127.0.0.1/{repository}.git"))
            .unwrap()
            .into(),
        reference: Ref::branch("main").unwrap(),
        interval: INTERVAL,
        polls: true,
        version: 1,
        nudge: 0,
        hint: None,
    }
}

fn without_polling() -> Interest {
    Interest {
        interval: Duration::from_hours(10),
        polls: false,
        ..interest(0)
    }
}

#[test]
fn a_thousand_gitrepos_on_ten_urls_make_ten_lookups_an_interval() {
    let mut simulation = Simulation::new();
    for name in 0..1000 {
        simulation.follow(name, &interest(name % 10));
        if name % 70 == 0 {
            simulation.run(1);
        }
    }
    simulation.run(1);
    assert_eq!(simulation.run(15 * 20).len(), 10 * 20);
}

#[test]
fn a_lookup_asks_for_each_wanted_ref_once_and_never_crosses_credentials() {
    let mut simulation = Simulation::new();
    let tag = Ref::tag("v1").unwrap();
    let signed_in =
        Arc::unwrap_or_clone(interest(0).remote).with_credential(Credential::basic("ci", "secret"));
    simulation.follow(0, &interest(0));
    simulation.follow(1, &interest(0));
    simulation.follow(
        2,
        &Interest {
            reference: tag,
            ..interest(0)
        },
    );
    simulation.follow(
        3,
        &Interest {
            remote: signed_in.into(),
            ..interest(0)
        },
    );

    let mut lookups = simulation.schedule.start_due(simulation.now);
    lookups.sort_by_key(|lookup| lookup.refs.len());
    assert_eq!(
        lookups
            .iter()
            .map(|lookup| lookup.refs.len())
            .collect::<Vec<_>>(),
        [1, 2]
    );
    assert_eq!(simulation.finish(lookups.remove(0)), [key(3)]);
    assert_eq!(simulation.follow(0, &interest(0)), None);
}

#[test]
fn jitter_adds_at_most_a_tenth() {
    let mut simulation = Simulation::new();
    simulation.jitter = 1.0;
    simulation.follow(
        0,
        &Interest {
            interval: Duration::from_secs(100),
            ..interest(0)
        },
    );
    assert_eq!(simulation.run(250), [0, 110, 220]);
}

#[test]
fn failures_back_off_and_a_success_ends_that() {
    let mut simulation = Simulation::new();
    simulation.answer = Err("commit not found for branch: main");
    for name in 0..100 {
        simulation.follow(name, &interest(0));
    }
    assert_eq!(simulation.run(600), [0, 15, 45, 105, 225, 465]);

    simulation.answer = Ok("a");
    assert_eq!(simulation.run(200), [165, 180, 195]);
    assert_eq!(simulation.commit(99, &interest(0)).unwrap(), "a");
}

#[test]
fn a_failure_is_retried_soon_even_without_polling() {
    let mut simulation = Simulation::new();
    simulation.answer = Err("unreachable");
    simulation.follow(0, &without_polling());
    assert_eq!(simulation.run(10), [0]);
    simulation.answer = Ok("a");
    assert_eq!(simulation.run(3600), [5]);
}

#[test]
fn without_polling_the_lookups_of_others_change_nothing() {
    let mut simulation = Simulation::new();
    simulation.follow(0, &without_polling());
    simulation.follow(1, &interest(0));
    simulation.run(1);
    simulation.answer = Ok("b");
    simulation.run(60);
    assert_eq!(simulation.commit(1, &interest(0)).unwrap(), "b");
    assert_eq!(simulation.commit(0, &without_polling()).unwrap(), "a");

    let nudged = Interest {
        nudge: 1,
        ..without_polling()
    };
    simulation.follow(0, &nudged);
    simulation.run(1);
    assert_eq!(simulation.commit(0, &nudged).unwrap(), "b");
}

#[test]
fn a_hint_is_chased_with_backoff_until_it_is_withdrawn() {
    let mut simulation = Simulation::new();
    simulation.follow(0, &without_polling());
    simulation.run(1);

    simulation.follow(
        0,
        &Interest {
            hint: Some(1),
            ..without_polling()
        },
    );
    assert_eq!(simulation.run(70), [0, 1, 3, 7, 15, 30, 45, 60]);
    simulation.follow(0, &without_polling());
    assert_eq!(simulation.run(3600), [0; 0]);
}

#[test]
fn an_outage_that_outlasts_a_hint_is_soon_noticed_to_be_over() {
    let mut simulation = Simulation::new();
    simulation.answer = Err("unreachable");
    simulation.follow(
        0,
        &Interest {
            hint: Some(1),
            ..without_polling()
        },
    );
    simulation.run(300);

    simulation.follow(0, &without_polling());
    simulation.answer = Ok("b");
    assert_eq!(simulation.run(60).len(), 1);
}

#[test]
fn a_lookup_from_before_a_hint_is_used_but_does_not_answer_it() {
    let mut simulation = Simulation::new();
    simulation.follow(0, &interest(0));
    let early = simulation.start_one();
    let hinted = Interest {
        hint: Some(1),
        ..interest(0)
    };
    simulation.follow(0, &hinted);
    simulation.finish(early);
    assert!(!simulation.follow(0, &hinted).unwrap().is_fresh);

    assert_eq!(simulation.run(1), [0]);
    assert!(simulation.follow(0, &hinted).unwrap().is_fresh);
}

#[test]
fn a_lookup_from_before_a_spec_change_is_void() {
    let mut simulation = Simulation::new();
    simulation.follow(0, &interest(0));
    let early = simulation.start_one();
    simulation.schedule.forget(&key(0));
    let edited = Interest {
        version: 2,
        ..interest(0)
    };
    simulation.follow(0, &edited);
    assert_eq!(
        simulation.run(60),
        [0; 0],
        "lookups of one remote must not overlap"
    );

    assert_eq!(simulation.finish(early), []);
    assert_eq!(simulation.follow(0, &edited), None);
    simulation.run(1);
    assert_eq!(simulation.commit(0, &edited).unwrap(), "a");
}

#[test]
fn only_a_different_answer_wakes_a_gitrepo() {
    let mut simulation = Simulation::new();
    simulation.follow(0, &interest(0));
    for (answer, is_woken) in [
        (Ok("a"), true),
        (Ok("a"), false),
        (Ok("b"), true),
        (Err("down"), true),
        (Err("down"), false),
    ] {
        simulation.answer = answer;
        let lookup = simulation.start_one();
        assert_eq!(
            simulation.finish(lookup) == [key(0)],
            is_woken,
            "{answer:?}"
        );
        simulation.now += INTERVAL;
    }
}

#[test]
fn a_remote_that_nobody_follows_is_left_alone() {
    let mut simulation = Simulation::new();
    simulation.follow(0, &interest(0));
    simulation.follow(0, &interest(1));
    assert_eq!(simulation.run(1), [0]);
    simulation.schedule.forget(&key(0));
    assert_eq!(simulation.schedule.next_due(simulation.now), None);
}
