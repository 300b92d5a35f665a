//! Chooses the commit to hand a GitRepo, which has room for one, when deliveries overlap.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use git_webhook::CommitId;
use operator_core::Key;
use tokio::time::Instant;

/// Longer than a delivery can take, so nothing older can still be overtaken.
const MEMORY: Duration = Duration::from_mins(2);

/// A commit to tell a GitRepo about.
#[derive(Clone)]
pub struct Hint {
    pub commit: CommitId,
    /// The GitRepo names no branch, and this is not the one that it defaults to.
    pub is_guess: bool,
}

/// Held by a write until it ends.
pub type Unwritten = Arc<()>;

struct Chosen {
    hint: Hint,
    arrived: Instant,
    unwritten: Weak<()>,
}

impl Chosen {
    fn outranks(&self, hint: &Hint, arrived: Instant) -> bool {
        match (self.hint.is_guess, hint.is_guess) {
            (true, false) => false,
            (false, true) if self.unwritten.strong_count() > 0 => true,
            _ => self.arrived > arrived,
        }
    }
}

/// The recent choice for each GitRepo.
#[derive(Default)]
pub struct Hints {
    chosen: HashMap<Key, Chosen>,
    swept: Option<Instant>,
}

impl Hints {
    /// The hint to write for a delivery that `arrived` then: its own, unless a later delivery has
    /// overtaken it, or it is a guess that would displace a sure hint before that is stored.
    pub fn choose(&mut self, target: &Key, hint: Hint, arrived: Instant) -> (Hint, Unwritten) {
        if self.swept.is_none_or(|swept| swept.elapsed() > MEMORY) {
            self.chosen
                .retain(|_, chosen| chosen.arrived.elapsed() < MEMORY);
            self.swept = Some(Instant::now());
        }
        let (hint, arrived) = match self.chosen.get(target) {
            Some(chosen) if chosen.outranks(&hint, arrived) => {
                (chosen.hint.clone(), chosen.arrived)
            }
            _ => (hint, arrived),
        };
        let unwritten = Unwritten::default();
        let chosen = Chosen {
            hint: hint.clone(),
            arrived,
            unwritten: Arc::downgrade(&unwritten),
        };
        self.chosen.insert(target.clone(), chosen);
        (hint, unwritten)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Offers a commit made of `digit`, which arrived at second `digit`, and returns the digit chosen.
    fn offer(hints: &mut Hints, digit: u64, is_guess: bool) -> (String, Unwritten) {
        let commit = CommitId::parse(&digit.to_string().repeat(40)).unwrap();
        let arrived = Instant::now() + Duration::from_secs(digit);
        let (hint, unwritten) = hints.choose(
            &Key::new("team", "shop"),
            Hint { commit, is_guess },
            arrived,
        );
        (hint.commit.as_str()[..1].to_owned(), unwritten)
    }

    #[tokio::test(start_paused = true)]
    async fn a_delivery_that_was_overtaken_repeats_the_later_commit() {
        let mut hints = Hints::default();
        for (offered, chosen) in [(2, "2"), (1, "2"), (3, "3")] {
            assert_eq!(offer(&mut hints, offered, false).0, chosen);
        }
        tokio::time::advance(2 * MEMORY).await;
        let commit = CommitId::parse(&"a".repeat(40)).unwrap();
        hints.choose(
            &Key::new("team", "other"),
            Hint {
                commit,
                is_guess: false,
            },
            Instant::now(),
        );
        assert_eq!(hints.chosen.len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn another_branch_waits_until_the_default_one_is_stored() {
        let mut hints = Hints::default();
        offer(&mut hints, 2, true);
        let sure = offer(&mut hints, 1, false);
        let displaced = offer(&mut hints, 3, true);
        assert_eq!((&*sure.0, &*displaced.0), ("1", "1"));
        drop((sure, displaced));
        assert_eq!(offer(&mut hints, 4, true).0, "4");
    }
}
