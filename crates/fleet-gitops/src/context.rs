//! What every reconcile works with.

use std::sync::Arc;

use kube::Client;
use operator_core::apply::Applier;
use operator_core::controller::Queue;
use operator_core::events::Events;
use operator_core::process::Process;

use crate::args::Settings;
use crate::builder::{Builder, Jobs, Native, Neighbours, Workshop};
use crate::commit_status::Reporter;
use crate::config::Config;
use crate::metrics::Metrics;
use crate::signatures::Verifier;
use crate::source::Poller;
use crate::timeline::Timeline;
use crate::watches::{Latest, Watches};

pub struct Context {
    pub settings: Settings,
    pub client: Client,
    pub applier: Applier,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    pub watches: Watches,
    pub latest: Latest,
    pub poller: Arc<Poller>,
    pub verifier: Verifier,
    pub builder: Builder,
    pub reporter: Reporter,
    pub timeline: Arc<Timeline>,
}

impl Context {
    /// `manager` is the field manager's name.
    pub fn new(
        process: &mut Process,
        manager: &str,
        settings: Settings,
        queue: &Queue,
    ) -> Result<Self, git_remote::Error> {
        let client = process.client();
        let workshop = Workshop::new(process.server(), &settings)?;
        let git = workshop.git.clone();
        let config = Config::watch(process, &settings.namespace);
        let applier = Applier::new(client.clone(), manager);
        let events = Events::new(client.clone(), settings.shard.qualify("fleet-gitops"));
        let metrics = Arc::new(Metrics::register(process.metrics()));
        let watches = Watches::start(process, &settings, queue);

        let neighbours = Neighbours {
            client: client.clone(),
            applier: applier.clone(),
            events: events.clone(),
            metrics: Arc::clone(&metrics),
            children: watches.children.clone(),
            queue: queue.clone(),
        };
        let builder = Builder {
            mode: settings.bundle_builder,
            jobs: Jobs::new(&settings, neighbours),
            native: Native::new(workshop.clone(), Arc::clone(&metrics), queue.clone()),
        };
        Ok(Self {
            latest: Latest::new(
                client.clone(),
                watches.gitrepos.clone(),
                settings.shard.clone(),
            ),
            verifier: Verifier::new(workshop, queue.clone()),
            reporter: Reporter::new(git.clone(), settings.trace_url.clone(), queue.clone()),
            timeline: Arc::new(Timeline::new(
                watches.children.clone(),
                Arc::clone(&metrics),
            )),
            poller: Arc::new(Poller::new(
                git,
                config,
                Arc::clone(&metrics),
                queue.clone(),
            )),
            settings,
            client,
            applier,
            events,
            metrics,
            watches,
            builder,
        })
    }
}
