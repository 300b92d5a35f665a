use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;

const START: Step<'_> = Step::Start { failed: None };

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn trigger(commit: &str) -> Trigger {
    Trigger {
        commit: commit.into(),
        generation: 1,
        ..Trigger::default()
    }
}

fn record(commit: &str, state: JobState) -> Record {
    let trigger = trigger(commit);
    Record { trigger, state }
}

fn run(commit: &str, phase: Phase) -> Run {
    Run {
        meta: ObjectMeta::default(),
        trigger: trigger(commit),
        retries: 0,
        phase,
    }
}

fn succeeded(commit: &str) -> Run {
    run(commit, Phase::Succeeded { took: None })
}

fn failed(commit: &str, second: i64) -> Run {
    let (at, summary) = (at(second), String::new());
    run(commit, Phase::Failed { at, summary })
}

fn follow(run: &Run) -> Step<'_> {
    let retry_at = None;
    Step::Follow { run, retry_at }
}

/// Plans at second 10,000, with a first retry after ten seconds.
fn plan<'a>(wanted: Option<&'a Trigger>, record: &'a Record, runs: &'a [Run]) -> Plan<'a> {
    let situation = Situation {
        wanted,
        record,
        runs,
        first_retry_delay: Duration::from_secs(10),
        now: at(10_000),
    };
    situation.plan()
}

#[test]
fn each_kind_of_change_starts_a_job_but_a_git_credential_does_not() {
    let deployed = record("a", JobState::Current);
    let starts = |change: fn(&mut Trigger)| {
        let mut wanted = trigger("a");
        change(&mut wanted);
        plan(Some(&wanted), &deployed, &[]).step == START
    };
    assert!(starts(|wanted| wanted.commit = "b".into()));
    assert!(starts(|wanted| wanted.generation = 2));
    assert!(starts(|wanted| wanted.force_sync = 1));
    assert!(starts(|wanted| wanted.secrets.helm = Some("new".into())));
    assert!(starts(
        |wanted| wanted.secrets.helm_for_paths = Some("new".into())
    ));
    assert!(!starts(|wanted| wanted.secrets.client = Some("new".into())));
    assert!(!starts(|_| ()));
}

#[test]
fn a_job_that_the_record_missed_is_followed_and_not_repeated() {
    let (wanted, old) = (trigger("b"), record("a", JobState::Current));
    for run in [run("b", Phase::Running), succeeded("b")] {
        let runs = [run];
        let plan = plan(Some(&wanted), &old, &runs);
        assert_eq!((plan.step, plan.remove.len()), (follow(&runs[0]), 0));
    }
}

#[test]
fn a_successful_job_is_removed_only_once_its_success_is_recorded() {
    let (wanted, runs) = (trigger("a"), [succeeded("a")]);
    for wanted in [Some(&wanted), None] {
        assert!(
            plan(wanted, &record("a", JobState::InProgress), &runs)
                .remove
                .is_empty()
        );
        assert_eq!(
            plan(wanted, &record("a", JobState::Current), &runs).remove,
            [&runs[0]]
        );
    }
}

#[test]
fn a_job_that_vanished_without_succeeding_is_made_again() {
    for state in [
        JobState::InProgress,
        JobState::Failed,
        JobState::Terminating,
    ] {
        assert_eq!(
            plan(Some(&trigger("a")), &record("a", state), &[]).step,
            START
        );
    }
}

#[test]
fn a_running_job_is_gone_before_its_successor_starts() {
    let (wanted, record) = (trigger("b"), record("a", JobState::InProgress));
    let mut runs = [run("a", Phase::Running)];
    let first = plan(Some(&wanted), &record, &runs);
    assert_eq!((first.step, first.remove), (Step::Drain, vec![&runs[0]]));

    runs[0].meta.deletion_timestamp = Some(Time(at(0)));
    let second = plan(Some(&wanted), &record, &runs);
    assert_eq!((second.step, second.remove), (Step::Drain, vec![]));
}

#[test]
fn a_finished_job_makes_way_at_once() {
    let (wanted, record, runs) = (
        trigger("b"),
        record("a", JobState::Failed),
        [failed("a", 9999)],
    );
    let plan = plan(Some(&wanted), &record, &runs);
    assert_eq!((plan.step, plan.remove), (START, vec![&runs[0]]));
}

#[test]
fn a_rollback_past_an_unrecorded_job_is_built_again() {
    let (wanted, record) = (trigger("a"), record("a", JobState::Current));
    assert_eq!(plan(Some(&wanted), &record, &[succeeded("b")]).step, START);
}

#[test]
fn a_leftover_failure_is_removed_without_building_again() {
    let (wanted, record, runs) = (
        trigger("b"),
        record("b", JobState::Current),
        [failed("a", 0)],
    );
    let plan = plan(Some(&wanted), &record, &runs);
    assert_eq!((plan.step, plan.remove), (Step::Rest, vec![&runs[0]]));
}

#[test]
fn retries_wait_twice_as_long_each_time_up_to_a_cap() {
    let (wanted, record) = (trigger("a"), record("a", JobState::Failed));
    for (retries, seconds) in [(0, 10), (1, 20), (4, 160), (8, 1800), (u32::MAX, 1800)] {
        let runs = [Run {
            retries,
            ..failed("a", 10_000)
        }];
        let Step::Follow {
            retry_at: Some(retry_at),
            ..
        } = plan(Some(&wanted), &record, &runs).step
        else {
            panic!("no retry is planned after {retries} retries");
        };
        let delay = retry_at.as_second() - 10_000;
        assert!(
            (seconds..=seconds * 13 / 10).contains(&delay),
            "{retries}: {delay}"
        );
    }
}

#[test]
fn a_failed_job_is_retried_when_its_time_comes_or_the_credential_changes() {
    let (mut wanted, record) = (trigger("a"), record("a", JobState::Failed));
    let old = [failed("a", 9980)];
    assert_eq!(
        plan(Some(&wanted), &record, &old).step,
        Step::Start {
            failed: Some(&old[0])
        }
    );

    wanted.secrets.client = Some("new".into());
    let fresh = [failed("a", 10_000)];
    assert_eq!(
        plan(Some(&wanted), &record, &fresh).step,
        Step::Start {
            failed: Some(&fresh[0])
        }
    );
}

#[test]
fn a_failure_is_recorded_before_it_is_retried() {
    let (wanted, record, runs) = (
        trigger("a"),
        record("a", JobState::InProgress),
        [failed("a", 0)],
    );
    assert_eq!(plan(Some(&wanted), &record, &runs).step, follow(&runs[0]));
}

#[test]
fn nothing_starts_or_stops_while_the_commit_is_unknown() {
    let record = record("a", JobState::Failed);
    assert_eq!(plan(None, &record, &[]).step, Step::Rest);

    let runs = [run("b", Phase::Running), failed("a", 0)];
    let plan = plan(None, &record, &runs);
    assert_eq!((plan.step, plan.remove), (follow(&runs[1]), vec![]));
}

#[test]
fn a_first_job_is_followed_even_if_the_commit_became_unknown_before_its_report() {
    let (nothing, runs) = (Record::default(), [succeeded("a")]);
    let plan = plan(None, &nothing, &runs);
    assert_eq!((plan.step, plan.remove), (follow(&runs[0]), vec![]));
}
