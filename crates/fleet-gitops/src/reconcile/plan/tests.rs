use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;
use crate::builder::Fault;

const FIRST: Attempt = Attempt {
    retries: 0,
    is_protected: false,
    is_restoring: false,
};
const START: Step<'_> = start(FIRST);

const fn start(attempt: Attempt) -> Step<'static> {
    Step::Start {
        attempt,
        failed: None,
    }
}

fn retry(run: &Run) -> Step<'_> {
    Step::Start {
        attempt: Attempt {
            retries: 1,
            ..FIRST
        },
        failed: Some(run),
    }
}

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
        job: Some(ObjectMeta::default()),
        trigger: trigger(commit),
        attempt: FIRST,
        started: at(9990),
        phase,
        inventory: None,
    }
}

fn native(run: Run) -> Run {
    Run { job: None, ..run }
}

fn succeeded(commit: &str) -> Run {
    run(commit, Phase::Succeeded { took: None })
}

fn failed(commit: &str, second: i64) -> Run {
    let fault = Fault {
        at: at(second),
        ..Fault::new(String::new(), true)
    };
    run(commit, Phase::Failed(fault))
}

/// At second 10,000, with a first retry after ten seconds.
fn situation<'a>(
    wanted: Option<&'a Trigger>,
    record: &'a Record,
    runs: &'a [Run],
) -> Situation<'a> {
    Situation {
        wanted,
        record,
        runs,
        has_drifted: false,
        first_retry_delay: Duration::from_secs(10),
        spread: 0.5,
        now: at(10_000),
    }
}

fn plan<'a>(wanted: Option<&'a Trigger>, record: &'a Record, runs: &'a [Run]) -> Plan<'a> {
    situation(wanted, record, runs).plan()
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
        assert_eq!((plan.step, plan.remove.len()), (Step::Follow(&runs[0]), 0));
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

    runs[0].job.as_mut().unwrap().deletion_timestamp = Some(Time(at(0)));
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
            attempt: Attempt { retries, ..FIRST },
            ..failed("a", 10_000)
        }];
        let retry_at = plan(Some(&wanted), &record, &runs).due_at.unwrap();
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
    assert_eq!(plan(Some(&wanted), &record, &old).step, retry(&old[0]));

    wanted.secrets.client = Some("new".into());
    let fresh = [failed("a", 10_000)];
    assert_eq!(plan(Some(&wanted), &record, &fresh).step, retry(&fresh[0]));
}

#[test]
fn a_failure_is_recorded_before_it_is_retried() {
    let (wanted, record, runs) = (
        trigger("a"),
        record("a", JobState::InProgress),
        [failed("a", 0)],
    );
    assert_eq!(
        plan(Some(&wanted), &record, &runs).step,
        Step::Follow(&runs[0])
    );
}

#[test]
fn nothing_starts_or_stops_while_the_commit_is_unknown() {
    let record = record("a", JobState::Failed);
    assert_eq!(plan(None, &record, &[]).step, Step::Rest);

    let runs = [run("b", Phase::Running), failed("a", 0)];
    let plan = plan(None, &record, &runs);
    assert_eq!((plan.step, plan.remove), (Step::Follow(&runs[1]), vec![]));
}

#[test]
fn a_first_job_is_followed_even_if_the_commit_became_unknown_before_its_report() {
    let (nothing, runs) = (Record::default(), [succeeded("a")]);
    let plan = plan(None, &nothing, &runs);
    assert_eq!((plan.step, plan.remove), (Step::Follow(&runs[0]), vec![]));
}

#[test]
fn a_native_build_is_stored_or_handed_over_but_never_beside_a_running_job() {
    let (wanted, record) = (trigger("b"), record("b", JobState::InProgress));
    let runs = [native(run("b", Phase::Checked))];
    assert_eq!(
        plan(Some(&wanted), &record, &runs).step,
        Step::StartJob(&runs[0])
    );

    let runs = [run("a", Phase::Running), native(run("b", Phase::Built))];
    assert_eq!(plan(Some(&wanted), &record, &runs).step, Step::Drain);
    assert_eq!(
        plan(Some(&wanted), &record, &runs[1..]).step,
        Step::Store(&runs[1])
    );
    assert_eq!(plan(None, &record, &runs[1..]).remove, [&runs[1]]);
}

#[test]
fn a_build_that_replaced_another_may_finish_unless_the_spec_changes_or_it_hangs() {
    let protected = Attempt {
        is_protected: true,
        ..FIRST
    };
    let (mut wanted, record) = (trigger("c"), record("b", JobState::InProgress));
    let mut runs = [native(run("b", Phase::Running))];
    assert_eq!(plan(Some(&wanted), &record, &runs).step, start(protected));

    runs[0].attempt = protected;
    let waiting = plan(Some(&wanted), &record, &runs);
    assert_eq!(
        (waiting.step, waiting.due_at),
        (Step::Follow(&runs[0]), Some(at(10_290)))
    );

    let late = Situation {
        now: at(10_290),
        ..situation(Some(&wanted), &record, &runs)
    };
    assert_eq!(late.plan().remove, [&runs[0]]);
    wanted.generation = 2;
    assert_eq!(plan(Some(&wanted), &record, &runs).remove, [&runs[0]]);
}

#[test]
fn a_lasting_fault_is_not_retried_but_lost_bundles_are_restored() {
    let fault = Fault {
        at: at(0),
        ..Fault::new(String::new(), false)
    };
    let (wanted, held) = (trigger("a"), [native(run("a", Phase::Failed(fault)))]);
    for (state, runs) in [(JobState::Failed, &held[..]), (JobState::Current, &[])] {
        let record = record("a", state);
        let mut situation = situation(Some(&wanted), &record, runs);
        let quiet = situation.plan();
        assert_eq!(
            (quiet.step, quiet.due_at),
            (runs.first().map_or(Step::Rest, Step::Follow), None)
        );

        situation.has_drifted = true;
        assert_eq!(
            situation.plan().step,
            start(Attempt {
                is_restoring: true,
                ..FIRST
            })
        );
    }
}
