//! Records all that an operator shows to others, with its logs at their most verbose.

use std::ops::Deref;

use anyhow::{Result, ensure};
use e2e::proxy::Exchange;
use e2e::web::{self, Bytes, Request, Server};
use e2e::{Launch, Metrics, Operator, Replica};
use parking_lot::Mutex;
use serde_json::Value;

use crate::marks::{Marks, echo};
use crate::subject::Subject;

pub struct Recorder {
    subject: Subject,
    pub marks: Marks,
    /// It refuses every export and repeats its credential, but keeps what it was sent.
    collector: Server,
    replicas: Mutex<Vec<Replica>>,
}

/// What the operator showed. Events and statuses are taken as sent, so those since overwritten count too.
pub struct Recording {
    pub logs: String,
    pub spans: Vec<Bytes>,
    pub metrics: Vec<Metrics>,
    pub events: Vec<Value>,
    pub statuses: Vec<Value>,
}

impl Recorder {
    pub async fn new(operator: Operator) -> Result<Self> {
        let refuse = |request: Request<Bytes>| {
            std::future::ready(web::response(401, echo(&request, "authorization")))
        };
        Ok(Self {
            subject: Subject::new(operator).await?,
            marks: Marks::default(),
            collector: Server::start(refuse).await?,
            replicas: Mutex::default(),
        })
    }

    /// Starts a replica to be watched.
    pub async fn start(&self, launch: Launch<'_>) -> Result<Replica> {
        let header = format!(
            "authorization=Bearer%20{}",
            self.marks.token("OTLP header")?
        );
        let launch = launch
            .env("RUST_LOG", "trace")
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", self.collector.url())
            .env("OTEL_EXPORTER_OTLP_HEADERS", header);
        let replica = launch.start().await?;
        self.replicas.lock().push(replica.clone());
        Ok(replica)
    }

    /// Stops the replicas, and fails if they showed a marked value.
    pub async fn finish(self) -> Result<Recording> {
        let recording = self.collect().await?;
        // An empty recording would pass the search without proving anything.
        ensure!(!recording.logs.is_empty(), "no log");
        ensure!(!recording.spans.is_empty(), "no span");
        ensure!(!recording.events.is_empty(), "no Event");
        let has_status = self.operator().own_kind().is_some();
        ensure!(!has_status || !recording.statuses.is_empty(), "no status");

        let mut places = vec![("the log", recording.logs.clone())];
        let spans = recording
            .spans
            .iter()
            .map(|span| String::from_utf8_lossy(span));
        places.extend(spans.map(|text| ("a span", text.into_owned())));
        places.extend(
            recording
                .metrics
                .iter()
                .map(|page| ("a metric", page.to_string())),
        );
        places.extend(
            recording
                .events
                .iter()
                .map(|event| ("an Event", event.to_string())),
        );
        places.extend(
            recording
                .statuses
                .iter()
                .map(|status| ("a status", status.to_string())),
        );
        self.marks.ensure_absent(&places)?;
        self.subject.finish().await?;
        Ok(recording)
    }

    async fn collect(&self) -> Result<Recording> {
        self.proxy.heal();
        let replicas = self.replicas.lock().clone();
        let mut metrics = Vec::new();
        for replica in &replicas {
            metrics.push(replica.metrics().await?);
            replica.stop().await?;
        }
        let mut statuses = self.sent(|write| write.path.ends_with("/status"))?;
        for status in statuses
            .iter_mut()
            .filter_map(|patch| patch["status"].as_object_mut())
        {
            // This is where a GitReceiver's owner learns the path.
            status.remove("webhookPath");
        }
        let exports = self.collector.requests().into_iter();
        Ok(Recording {
            logs: replicas.iter().map(Replica::logs).collect(),
            spans: exports.map(Request::into_body).collect(),
            metrics,
            events: self.sent(|write| write.is_for("events"))?,
            statuses,
        })
    }

    fn sent(&self, wanted: impl Fn(&Exchange) -> bool) -> Result<Vec<Value>> {
        let mut writes = self.proxy.exchanges();
        writes.retain(|request| request.method != "GET" && wanted(request));
        let bodies = writes
            .iter()
            .map(|write| serde_json::from_slice(&write.body));
        Ok(bodies.collect::<Result<_, _>>()?)
    }
}

impl Deref for Recorder {
    type Target = Subject;

    fn deref(&self) -> &Subject {
        &self.subject
    }
}
