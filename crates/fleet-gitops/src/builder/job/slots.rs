//! The cap on running Jobs. GitRepos are served in the order in which they asked.

use std::collections::{HashSet, VecDeque};
use std::num::NonZeroUsize;

use operator_core::Key;

/// What a GitRepo needs at the end of a reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    Nothing,
    Waiting,
    Running,
}

#[derive(Debug)]
pub struct Slots {
    limit: Option<NonZeroUsize>,
    running: HashSet<Key>,
    waiting: VecDeque<Key>,
}

impl Slots {
    /// `running` are the GitRepos whose Jobs were started by an earlier leader.
    pub fn new(limit: Option<NonZeroUsize>, running: impl IntoIterator<Item = Key>) -> Self {
        Self {
            limit,
            running: running.into_iter().collect(),
            waiting: VecDeque::new(),
        }
    }

    /// Takes a slot, or else a place in the line.
    pub fn acquire(&mut self, key: &Key) -> bool {
        self.running.remove(key);
        let place = self.waiting.iter().position(|waiting| waiting == key);
        let granted = place.unwrap_or(self.waiting.len()) < self.free();
        if granted {
            self.waiting.retain(|waiting| waiting != key);
            self.running.insert(key.clone());
        } else if place.is_none() {
            self.waiting.push_back(key.clone());
        }
        granted
    }

    /// Releases the slot or the place in the queue that `demand` no longer needs, and returns the
    /// GitRepos that may now start a Job.
    pub fn settle(&mut self, key: &Key, demand: Demand) -> Vec<Key> {
        if demand == Demand::Running {
            self.running.insert(key.clone());
        } else {
            self.running.remove(key);
        }
        if demand != Demand::Waiting {
            self.waiting.retain(|waiting| waiting != key);
        }
        self.waiting.iter().take(self.free()).cloned().collect()
    }

    fn free(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| {
            limit.get().saturating_sub(self.running.len())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys<const N: usize>() -> [Key; N] {
        std::array::from_fn(|index| Key::new("team", index.to_string()))
    }

    #[test]
    fn a_freed_slot_goes_to_the_first_in_line() {
        let [inherited, first, second, late] = keys();
        let mut slots = Slots::new(NonZeroUsize::new(1), [inherited.clone()]);
        assert!(!slots.acquire(&first));
        assert!(!slots.acquire(&second));
        assert_eq!(slots.settle(&second, Demand::Waiting), []);

        assert_eq!(
            slots.settle(&inherited, Demand::Nothing),
            std::slice::from_ref(&first)
        );
        assert!(!slots.acquire(&late));
        assert!(!slots.acquire(&second));
        assert!(slots.acquire(&first));
    }

    #[test]
    fn a_slot_that_is_not_taken_passes_on() {
        let [holder, first, second] = keys();
        let mut slots = Slots::new(NonZeroUsize::new(1), [holder.clone()]);
        assert!(!slots.acquire(&first) && !slots.acquire(&second));
        slots.settle(&holder, Demand::Nothing);
        assert_eq!(slots.settle(&first, Demand::Nothing), [second]);
    }

    #[test]
    fn without_a_limit_nobody_waits() {
        let mut slots = Slots::new(None, []);
        assert!(keys::<100>().iter().all(|key| slots.acquire(key)));
    }
}
