//! The history that a seed stands for.

use std::time::Duration;

use e2e::proxy::Fault;
use fastrand::Rng;
use serde_json::{Value, json};

const STEPS: usize = 16;

#[derive(Debug)]
pub struct History {
    /// Without polling, the operator learns of a commit only from a delivery.
    pub polls: bool,
    /// How long the Git server holds each answer after making it.
    pub latency: Duration,
    /// Each with the pause after it.
    pub steps: Vec<(Step, Duration)>,
}

/// A number picks among the folders, commits or Bundles that there are by then.
#[derive(Debug)]
pub enum Step {
    Push(Change, Lag),
    /// Forces the branch back to an earlier commit.
    RollBack(usize),
    /// The remote shows the oldest commit that it has held back.
    CatchUp,
    /// The oldest delivery that is under way arrives.
    Deliver,
    LoseDelivery,
    EditSpec(Value),
    MoveShard,
    DeleteBundle(usize),
    DeleteValues(usize),
    /// Does this to so many of the operators' next writes.
    FailWrites(Fault, usize),
    /// Kills the shard that has the GitRepo, and starts it again.
    Kill,
}

#[derive(Clone, Copy, Debug)]
pub enum Change {
    Edit(usize),
    Add,
    Remove(usize),
    Rename(usize),
}

/// What trails behind a push.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lag {
    Nothing,
    Remote,
    Delivery,
}

pub fn history(seed: u64) -> History {
    let mut rng = Rng::with_seed(seed);
    let millis = |rng: &mut Rng, choices: &[u64]| Duration::from_millis(one_of(rng, choices));
    History {
        polls: rng.u8(..3) == 0,
        latency: millis(&mut rng, &[0, 50, 300]),
        steps: (0..STEPS)
            .map(|_| (step(&mut rng), millis(&mut rng, &[0, 0, 20, 100, 500])))
            .collect(),
    }
}

fn one_of<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn step(rng: &mut Rng) -> Step {
    let pick = usize::from(rng.u8(..));
    match rng.u8(..20) {
        0..=6 => {
            let changes = [
                Change::Edit(pick),
                Change::Add,
                Change::Remove(pick),
                Change::Rename(pick),
                Change::Rename(pick),
            ];
            let lags = [Lag::Nothing, Lag::Nothing, Lag::Remote, Lag::Delivery];
            Step::Push(one_of(rng, &changes), one_of(rng, &lags))
        }
        7 | 8 => Step::RollBack(pick),
        9 => Step::CatchUp,
        10 => Step::Deliver,
        11 => Step::LoseDelivery,
        12 | 13 => {
            let edits = [
                json!({"paths": ["apps/*"]}),
                json!({"paths": ["apps/*", "chart"]}),
                json!({"targetNamespace": format!("team-{pick}")}),
                json!({"forceSyncGeneration": pick}),
            ];
            Step::EditSpec(one_of(rng, &edits))
        }
        14 => Step::MoveShard,
        15 => Step::DeleteBundle(pick),
        16 => Step::DeleteValues(pick),
        17 | 18 => {
            let faults = [
                Fault::Refuse(409),
                Fault::Refuse(422),
                Fault::Refuse(500),
                Fault::LoseReply,
            ];
            Step::FailWrites(one_of(rng, &faults), rng.usize(1..=3))
        }
        _ => Step::Kill,
    }
}
