//! A proxy between an operator and the real API server, which injects faults on request.

mod relay;

use std::fmt;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use http::{HeaderMap, Method};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::{Kubeconfig, web};

/// What to do to one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Answer with this status, as the API server would, without asking it.
    Refuse(u16),
    /// Answer 429 as priority and fairness does, with `Retry-After` set to this many seconds.
    Throttle(u32),
    /// Open a watch, and end it with the error that its resource version is too old.
    Expire,
    /// Neither forward nor answer.
    Hang,
    /// Forward, then never answer.
    WithholdReply,
    /// Forward, then close the connection instead of answering.
    LoseReply,
    /// Forward, and leave out the end of the answer's body, so that it cannot be decoded. Not for a
    /// watch.
    Truncate,
    /// Forward, and hold back each piece of the answer's body for this long.
    Delay(Duration),
}

/// One request that reached the proxy.
#[derive(Clone)]
pub struct Exchange {
    /// Its method.
    pub method: Method,
    /// Its path, without the query.
    pub path: String,
    /// Its query.
    pub query: String,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: Bytes,
    /// When it arrived.
    pub at: Instant,
    /// What was done to it.
    pub fault: Option<Fault>,
    /// The API server's status code, once it has answered.
    pub answer: Option<u16>,
}

impl Exchange {
    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=true")
    }

    /// Whether it asks for a page of a list.
    pub fn is_list(&self) -> bool {
        self.query.contains("limit=")
    }

    /// Whether it addresses this resource, such as `secrets`.
    pub fn is_for(&self, resource: &str) -> bool {
        self.path.split('/').any(|segment| segment == resource)
    }

    /// Whether it asks for a change to anything but a Lease or an Event.
    pub fn is_work(&self) -> bool {
        self.method != Method::GET
            && !["leases", "events", crate::audit::ACCESS_REVIEWS]
                .iter()
                .any(|name| self.is_for(name))
    }
}

impl fmt::Debug for Exchange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            method,
            path,
            query,
            fault,
            answer,
            ..
        } = self;
        write!(formatter, "{method} {path}?{query} ({fault:?}, {answer:?})")
    }
}

type Rule = Box<dyn FnMut(&Exchange) -> Option<Fault> + Send>;

/// A fault that is applied to all open watches.
#[derive(Clone, Copy)]
enum Upset {
    Frozen,
    Cut,
}

struct Shared {
    upstream: String,
    client: web::Client,
    rule: Mutex<Option<Rule>>,
    exchanges: Mutex<Vec<Exchange>>,
    upsets: watch::Sender<Upset>,
    close_idle: watch::Sender<()>,
}

/// It serves plain HTTP on loopback, passes the client's own token on, and stops when dropped.
pub struct Proxy {
    kubeconfig: Kubeconfig,
    shared: Arc<Shared>,
    _accepting: JoinSet<()>,
}

impl Proxy {
    /// Stands in front of the server that `identity` names.
    pub async fn start(identity: &Kubeconfig) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let server = format!("http://{}", listener.local_addr()?);
        let shared = Arc::new(Shared {
            upstream: identity.server.clone(),
            client: web::Client::trusting(&identity.ca)?,
            rule: Mutex::default(),
            exchanges: Mutex::default(),
            upsets: watch::Sender::new(Upset::Cut),
            close_idle: watch::Sender::new(()),
        });
        let mut accepting = JoinSet::new();
        accepting.spawn(relay::accept(listener, Arc::clone(&shared)));
        Ok(Self {
            kubeconfig: Kubeconfig {
                server,
                ..identity.clone()
            },
            shared,
            _accepting: accepting,
        })
    }

    /// The same identity, through the proxy: for [`Launch::kubeconfig`](crate::Launch::kubeconfig).
    pub fn kubeconfig(&self) -> Kubeconfig {
        self.kubeconfig.clone()
    }

    /// From now on, `rule` decides about each request. It replaces the previous rule.
    pub fn inject(&self, rule: impl FnMut(&Exchange) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock() = Some(Box::new(rule));
    }

    /// Does `fault` to the first `count` requests that `matches` picks.
    pub fn inject_first(
        &self,
        mut count: usize,
        fault: Fault,
        matches: impl Fn(&Exchange) -> bool + Send + 'static,
    ) {
        self.inject(move |exchange| {
            count = count.checked_sub(usize::from(matches(exchange)))?;
            matches(exchange).then_some(fault)
        });
    }

    /// Lets new requests through untouched. Those that hang already go on hanging.
    pub fn heal(&self) {
        *self.shared.rule.lock() = None;
    }

    /// The open watches stay open, but deliver nothing more.
    pub fn freeze_watches(&self) {
        self.shared.upsets.send_replace(Upset::Frozen);
    }

    /// The open watches end.
    pub fn cut_watches(&self) {
        self.shared.upsets.send_replace(Upset::Cut);
    }

    /// How many watches are open now, frozen ones included.
    pub fn open_watches(&self) -> usize {
        self.shared.upsets.receiver_count()
    }

    /// Empties the client's connection pool. A connection with a request on it stays until that
    /// ends.
    pub fn close_idle_connections(&self) {
        self.shared.close_idle.send_replace(());
    }

    /// Every request so far, oldest first.
    pub fn exchanges(&self) -> Vec<Exchange> {
        self.shared.exchanges.lock().clone()
    }

    /// Waits until `count` requests have met a fault, and the API server has answered those that it
    /// got.
    pub async fn wait_faults(&self, count: usize) -> Result<Vec<Exchange>> {
        crate::eventually(&format!("{count} requests to meet a fault"), async || {
            let mut faulted = self.exchanges();
            faulted.retain(|exchange| match exchange.fault {
                Some(Fault::WithholdReply | Fault::LoseReply) => exchange.answer.is_some(),
                fault => fault.is_some(),
            });
            anyhow::ensure!(faulted.len() >= count, "{faulted:?}");
            Ok(faulted)
        })
        .await
    }
}
