//! What the controllers, the poller and the webhook listener share.

use std::num::NonZeroUsize;
use std::sync::OnceLock;

use git_remote::ProxySettings;
use kube::Client;
use operator_core::Key;
use operator_core::apply::Applier;
use operator_core::controller::Queue;
use operator_core::events::Events;
use operator_core::process::Process;
use parking_lot::{Mutex, MutexGuard};

use crate::args::{BundleBuilder, Settings};
use crate::config::Config;
use crate::error::Fatal;
use crate::jobs::ControllerPod;
use crate::metrics::Metrics;
use crate::native;
use crate::poll::Poller;
use crate::precedence::Precedence;
use crate::slots::{Demand, Slots};
use crate::turns::Turns;
use crate::watches::Watches;

/// The work of the two controllers.
#[derive(Clone, Default)]
pub struct Queues {
    pub lifecycle: Queue,
    pub rollout: Queue,
}

pub struct Context {
    pub settings: Settings,
    pub config: Config,
    pub client: Client,
    pub applier: Applier,
    pub events: Events,
    pub metrics: Metrics,
    pub queues: Queues,
    pub watches: Watches,
    pub poller: Poller,
    pub controller_pod: ControllerPod,
    /// With `--bundle-builder native`.
    pub native: Option<native::Builder>,
    pub turns: Turns,
    pub precedence: Precedence,
    slots: OnceLock<Mutex<Slots>>,
}

impl Context {
    pub fn new(process: &mut Process, settings: Settings) -> Result<Self, Fatal> {
        let queues = Queues::default();
        let git = git_remote::Client::new(&ProxySettings::from_env())?;
        let processors = usize::try_from(settings.job.bundle_concurrency)
            .ok()
            .and_then(NonZeroUsize::new);
        let native = (settings.bundle_builder == BundleBuilder::Native).then(|| {
            native::Builder::new(
                git.clone(),
                process.server(),
                processors.unwrap_or(NonZeroUsize::MIN),
            )
        });
        Ok(Self {
            config: Config::watch(process, &settings.namespace),
            client: process.client(),
            applier: Applier::new(process.client(), crate::BINARY),
            events: Events::new(process.client(), settings.shard.qualify("fleet-gitops")),
            metrics: Metrics::register(process.metrics()),
            watches: Watches::start(process, &settings, &queues),
            poller: Poller::new(git),
            controller_pod: ControllerPod::new(&settings.namespace),
            native: native.transpose()?,
            slots: OnceLock::new(),
            turns: Turns::new(),
            precedence: Precedence::default(),
            queues,
            settings,
        })
    }

    /// Whether the GitRepo may start a Job now. If not, it is woken when it may.
    pub fn acquire_slot(&self, key: &Key) -> bool {
        self.slots().acquire(key)
    }

    pub fn settle_slot(&self, key: &Key, demand: Demand) {
        let next = self.slots().settle(key, demand);
        for key in next {
            self.queues.lifecycle.add(key);
        }
    }

    /// The first use is in the leader's first pass, when the cache has its predecessor's Jobs.
    fn slots(&self) -> MutexGuard<'_, Slots> {
        let inherit = || {
            let running = self.watches.share.with_running_jobs(&self.settings.shard);
            Mutex::new(Slots::new(self.settings.max_running_jobs, running))
        };
        self.slots.get_or_init(inherit).lock()
    }

    /// Ends the GitRepo's build inside the operator, if it has one.
    pub fn cancel_build(&self, key: &Key) {
        if let Some(native) = &self.native {
            native.cancel(key);
        }
    }

    /// Drops all that is held for a GitRepo that has gone, or moved to another shard.
    pub fn forget(&self, key: &Key) {
        self.poller.forget(key);
        if let Some(native) = &self.native {
            native.forget(key);
        }
        self.watches.secrets.forget(key);
        self.watches.config_maps.forget(key);
        self.settle_slot(key, Demand::Nothing);
        self.metrics.forget(key);
    }
}
