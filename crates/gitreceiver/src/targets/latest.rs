//! Chooses which commit to write to a GitRepo when deliveries overlap, since its status holds only
//! one.

use std::collections::HashMap;
use std::time::Duration;

use git_webhook::CommitId;
use operator_core::Key;
use tokio::time::Instant;

/// How long a commit is remembered. It is longer than any delivery can take.
const MEMORY: Duration = Duration::from_mins(2);

/// The commit of each GitRepo's latest recent delivery, with the time at which that arrived.
#[derive(Default)]
pub struct LatestCommits {
    latest: HashMap<Key, (CommitId, Instant)>,
    swept: Option<Instant>,
}

impl LatestCommits {
    /// The commit to write for a delivery that `arrived` then: its own, unless a later delivery has
    /// overtaken it.
    pub fn choose(&mut self, target: &Key, commit: CommitId, arrived: Instant) -> CommitId {
        if self.swept.is_none_or(|swept| swept.elapsed() > MEMORY) {
            self.latest.retain(|_, (_, at)| at.elapsed() < MEMORY);
            self.swept = Some(Instant::now());
        }
        if let Some((later, _)) = self.latest.get(target).filter(|(_, at)| *at > arrived) {
            return later.clone();
        }
        self.latest
            .insert(target.clone(), (commit.clone(), arrived));
        commit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn commit(digit: u64) -> CommitId {
        CommitId::parse(&digit.to_string().repeat(40)).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_delivery_that_was_overtaken_repeats_the_later_commit() {
        let mut commits = LatestCommits::default();
        let shop = Key::new("team", "shop");
        for (offered, chosen) in [(2, 2), (1, 2), (3, 3)] {
            let arrived = Instant::now() + Duration::from_secs(offered);
            assert_eq!(
                commits.choose(&shop, commit(offered), arrived),
                commit(chosen)
            );
        }
        tokio::time::advance(2 * MEMORY).await;
        commits.choose(&shop.sibling("other"), commit(4), Instant::now());
        assert_eq!(commits.latest.len(), 1);
    }
}
