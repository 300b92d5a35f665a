//! The files of one build, and the passes over them.

use std::sync::Arc;

use build_pool::{Lane, Ticket};
use fleet_bundle::{Bounds, Error, Options, Setting, Tree};
use git_remote::Checkout;

use crate::BuildError;
use crate::trees::Commit;

/// One build's tree.
pub struct Workspace {
    pub(crate) ticket: Ticket,
    tree: Arc<dyn Tree>,
    /// The same tree as `tree`, if it is a commit whose files are fetched on demand.
    commit: Option<Arc<Commit>>,
    /// The commits that Git charts come from, each with the place that asks for the chart and its
    /// URL.
    pub(crate) charts: Vec<(Arc<Commit>, fleet_bundle::Place, String)>,
    /// The lane of the last pass. The next pass starts there, since it needs at least as much
    /// memory and time.
    lane: Lane,
}

impl Workspace {
    /// A workspace for a tree that needs no fetching.
    pub fn new(ticket: Ticket, tree: Arc<dyn Tree>) -> Self {
        Self {
            ticket,
            tree,
            commit: None,
            charts: Vec::new(),
            lane: Lane::Small,
        }
    }

    /// A workspace for a commit, whose files are fetched as the build reads them.
    pub fn of_commit(ticket: Ticket, checkout: Checkout) -> Self {
        let commit = Arc::new(Commit(checkout));
        Self {
            commit: Some(Arc::clone(&commit)),
            ..Self::new(ticket, commit)
        }
    }

    /// The accounts and namespaces that the tree's fleet.yaml files choose.
    pub async fn deploy_settings(
        &mut self,
        options: &Arc<Options>,
    ) -> Result<Vec<Setting>, BuildError> {
        let options = Arc::clone(options);
        self.pass(move |tree, bounds| fleet_bundle::deploy_settings(tree, &options, bounds))
            .await
    }

    /// Runs `work`. While it fails for lack of files, fetches them and runs it again.
    pub(crate) async fn pass<T: Send + 'static>(
        &mut self,
        work: impl Fn(&dyn Tree, Bounds) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, BuildError> {
        loop {
            let (tree, work) = (Arc::clone(&self.tree), work.clone());
            let work = move |bounds| work(&*tree, bounds);
            match compute_from(&mut self.lane, &self.ticket, work).await {
                Err(Error::NotFetched) if self.fetch_missing().await? => {}
                result => return Ok(result?),
            }
        }
    }

    async fn fetch_missing(&self) -> Result<bool, BuildError> {
        let mut any = false;
        if let Some(commit) = &self.commit {
            any |= commit.0.fetch_missing().await?;
        }
        for (commit, at, url) in &self.charts {
            any |= (commit.0.fetch_missing().await).map_err(|cause| BuildError::Chart {
                at: at.clone(),
                url: url.clone(),
                cause: Box::new(cause.into()),
                advice: "",
            })?;
        }
        Ok(any)
    }
}

/// Runs `work` with little memory and time, and again with more if it runs out of either.
pub async fn compute<T: Send + 'static>(
    ticket: &Ticket,
    work: impl Fn(Bounds) -> Result<T, Error> + Clone + Send + 'static,
) -> Result<T, Error> {
    compute_from(&mut Lane::Small, ticket, work).await
}

async fn compute_from<T: Send + 'static>(
    lane: &mut Lane,
    ticket: &Ticket,
    work: impl Fn(Bounds) -> Result<T, Error> + Clone + Send + 'static,
) -> Result<T, Error> {
    loop {
        let work = work.clone();
        let step = ticket.compute(*lane, move |allowance| {
            work(Bounds {
                bytes: allowance.bytes,
                deadline: allowance.deadline,
            })
        });
        match step.await {
            Err(Error::OutOfMemory { .. } | Error::Timeout) if *lane == Lane::Small => {
                *lane = Lane::Large;
            }
            result => return result,
        }
    }
}
