//! A real Jaeger on loopback, and its query API.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Object, Port, Process, Scratch, eventually, manifests, programs, web, workspace_root};

/// Jaeger, configured as in `deploy/jaeger`. It stops when dropped.
pub struct Jaeger {
    process: Process,
    ports: Ports,
    _scratch: Scratch,
}

struct Ports {
    otlp_grpc: Port,
    otlp_http: Port,
    query_http: Port,
    query_grpc: Port,
}

/// How an operator sends its spans.
#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    /// OTLP over gRPC.
    Grpc,
    /// OTLP as protobuf over HTTP.
    Http,
}

/// The spans of a trace that have arrived so far.
#[derive(Clone, Debug)]
pub struct Trace {
    /// The trace id, as it appears in logs.
    pub id: String,
    /// The spans, in order of their start.
    pub spans: Vec<Span>,
}

/// One span.
#[derive(Clone, Debug)]
pub struct Span {
    /// The span id.
    pub id: String,
    /// The parent's span id.
    pub parent: Option<String>,
    /// The ids of the other traces that it links to.
    pub links: Vec<String>,
    /// Its name.
    pub name: String,
    /// The service that sent it.
    pub service: String,
    /// Its start and end, in microseconds since 1970.
    pub time: Range<u64>,
    /// Its attributes, as text.
    pub tags: BTreeMap<String, String>,
}

impl Jaeger {
    /// Starts Jaeger. Its UI may be a placeholder page; the query API is whole.
    pub async fn start() -> Result<Self> {
        Box::pin(Self::boot(None, &Value::Null)).await
    }

    /// Starts Jaeger, borrowing a UI for it if it was built without one.
    pub async fn start_with_ui() -> Result<Self> {
        let plain = Self::start().await?;
        if web::get(&plain.url())
            .await?
            .text()
            .contains("jaeger-ui-root")
        {
            return Ok(plain);
        }
        let ui = programs::cache_dir()?.join("jaeger-ui-1.31");
        programs::fill_once(&ui, Box::pin(save_ui(&ui))).await?;
        Box::pin(Self::boot(Some(ui), &Value::Null)).await
    }

    /// Starts Jaeger with these `tls` settings on both of its OTLP listeners.
    pub async fn start_with_tls(tls: &Value) -> Result<Self> {
        Box::pin(Self::boot(None, tls)).await
    }

    async fn boot(ui: Option<PathBuf>, tls: &Value) -> Result<Self> {
        let mut command = programs::JAEGER.command().await?;
        let ports = Ports {
            otlp_grpc: Port::reserve()?,
            otlp_http: Port::reserve()?,
            query_http: Port::reserve()?,
            query_grpc: Port::reserve()?,
        };
        let scratch = Scratch::new()?;
        let config = scratch.write(
            "config.yaml",
            configuration(&ports, ui.as_deref(), tls)?.to_string(),
        )?;
        command.env("TMPDIR", scratch.path());
        let process = Process::spawn(command.arg("--config").arg(config), scratch.unique("log"))?;
        let jaeger = Self {
            process,
            ports,
            _scratch: scratch,
        };
        let listening = async || {
            for port in [&jaeger.ports.otlp_grpc, &jaeger.ports.otlp_http] {
                tokio::net::TcpStream::connect(port.address()).await?;
            }
            jaeger.query("services").await
        };
        jaeger.process.wait_until("to listen", listening).await?;
        Ok(jaeger)
    }

    /// The address of the UI and the query API.
    pub fn url(&self) -> String {
        self.ports.query_http.url()
    }

    /// The process id.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// Fails, with its last output, if it has ended.
    pub fn ensure_running(&self) -> Result<()> {
        self.process.ensure_running()
    }

    /// The variables that make an operator send its spans here, promptly.
    pub fn exporter_env(&self, protocol: Protocol) -> [(&'static str, String); 3] {
        let (name, port) = match protocol {
            Protocol::Grpc => ("grpc", &self.ports.otlp_grpc),
            Protocol::Http => ("http/protobuf", &self.ports.otlp_http),
        };
        [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", port.url()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", name.to_owned()),
            ("OTEL_BSP_SCHEDULE_DELAY", "200".to_owned()),
        ]
    }

    /// A service's traces.
    pub async fn traces(&self, service: &str) -> Result<Vec<Trace>> {
        self.traces_tagged(service, &[]).await
    }

    /// The traces in which one span of a service has all these attributes, by Jaeger's own search.
    pub async fn traces_tagged(&self, service: &str, tags: &[(&str, &str)]) -> Result<Vec<Trace>> {
        let search = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("service", service), ("limit", "1000")])
            .extend_pairs(
                tags.iter()
                    .map(|(key, value)| ("tag", format!("{key}:{value}"))),
            )
            .finish();
        let found = self.query(&format!("traces?{search}")).await?;
        Ok(found.items("/data").iter().map(Trace::from_json).collect())
    }

    /// Waits for a trace of `service` for which `accept` returns true. Spans arrive in batches, the
    /// root last.
    pub async fn wait_trace(
        &self,
        service: &str,
        accept: impl Fn(&Trace) -> bool,
    ) -> Result<Trace> {
        eventually(&format!("a trace of {service}"), async || {
            let traces = self.traces(service).await?;
            traces
                .iter()
                .find(|trace| accept(trace))
                .cloned()
                .with_context(|| {
                    let outlines: Vec<_> = traces.iter().take(10).map(Trace::outline).collect();
                    format!("{} traces\n{}", traces.len(), outlines.join("\n"))
                })
        })
        .await
    }

    /// Waits until the trace with this id has its root span, and `accept` returns true for it.
    pub async fn wait_whole(&self, id: &str, accept: impl Fn(&Trace) -> bool) -> Result<Trace> {
        eventually(&format!("the trace {id}"), async || {
            let trace = Trace::from_json(&self.query(&format!("traces/{id}")).await?["data"][0]);
            ensure!(
                trace.root().is_some() && accept(&trace),
                "{}",
                trace.outline()
            );
            Ok(trace)
        })
        .await
    }

    /// Waits until a search for `error=true` and this object finds a span whose message has `text`.
    pub async fn wait_error(&self, service: &str, name: &str, text: &str) -> Result<Span> {
        eventually(&format!("a failure of {name} with {text:?}"), async || {
            let traces = self
                .traces_tagged(service, &[("error", "true"), ("name", name)])
                .await?;
            let mut failed: Vec<_> = traces.into_iter().flat_map(|trace| trace.spans).collect();
            failed.retain(|span| span.tag("error") == "true" && span.tag("name") == name);
            let is_whole = |span: &Span| {
                ["kind", "namespace", "reason"]
                    .iter()
                    .all(|key| !span.tag(key).is_empty())
            };
            let found = failed
                .iter()
                .find(|span| is_whole(span) && span.tag("message").contains(text));
            found.cloned().with_context(|| format!("{failed:#?}"))
        })
        .await
    }

    /// Asks the query API for `/api/<path>`.
    pub async fn query(&self, path: &str) -> Result<Value> {
        web::get(&format!("{}/api/{path}", self.url()))
            .await?
            .success()?
            .json()
    }
}

impl Trace {
    fn from_json(trace: &Value) -> Self {
        let id = trace.text("/traceID");
        let mut spans = trace.items("/spans").to_vec();
        spans.sort_by_key(|span| span["startTime"].as_u64());
        let span = |span: &Value| {
            let references = span.items("/references").iter();
            let (inside, outside): (Vec<_>, Vec<_>) =
                references.partition(|other| other["traceID"] == id);
            let tag = |tag: &Value| {
                let value = tag["value"]
                    .as_str()
                    .map_or_else(|| tag["value"].to_string(), str::to_owned);
                (tag.text("/key").to_owned(), value)
            };
            let micros = |key| span[key].as_u64().unwrap_or_default();
            Span {
                service: trace["processes"][span.text("/processID")]
                    .text("/serviceName")
                    .to_owned(),
                time: micros("startTime")..micros("startTime") + micros("duration"),
                id: span.text("/spanID").to_owned(),
                parent: inside
                    .first()
                    .map(|parent| parent.text("/spanID").to_owned()),
                links: outside
                    .iter()
                    .map(|link| link.text("/traceID").to_owned())
                    .collect(),
                name: span.text("/operationName").to_owned(),
                tags: span.items("/tags").iter().map(tag).collect(),
            }
        };
        Self {
            id: id.to_owned(),
            spans: spans.iter().map(span).collect(),
        }
    }

    /// The span without a parent, once it has arrived.
    pub fn root(&self) -> Option<&Span> {
        self.spans.iter().find(|span| span.parent.is_none())
    }

    /// The first span with this name.
    pub fn span(&self, name: &str) -> Option<&Span> {
        self.spans.iter().find(|span| span.name == name)
    }

    /// All the spans below `span`, depth first.
    pub fn descendants<'a>(&'a self, span: &'a Span) -> Vec<&'a Span> {
        self.below(span, 0)
            .into_iter()
            .skip(1)
            .map(|(_, span)| span)
            .collect()
    }

    /// Fails unless there is one root, all other spans descend from it, and none lies outside its
    /// time.
    pub fn ensure_one_timeline(&self) -> Result<&Span> {
        let root = self.root().context("no root")?;
        let below = self.descendants(root);
        ensure!(below.len() + 1 == self.spans.len(), "{:#?}", self.spans);
        // Allow 2 microseconds, since Jaeger rounds the start and the duration down separately.
        let is_outside =
            |span: &&Span| span.time.start < root.time.start || span.time.end > root.time.end + 2;
        let outside = below.into_iter().find(is_outside);
        ensure!(outside.is_none(), "{outside:?} is not within {root:?}");
        Ok(root)
    }

    /// The tree of span names and attributes, for messages.
    pub fn outline(&self) -> String {
        let tree = self
            .root()
            .map(|root| self.below(root, 0))
            .unwrap_or_default();
        let line = |(depth, span): (usize, &Span)| {
            format!("{}{} {:?}", "  ".repeat(depth), span.name, span.tags)
        };
        tree.into_iter().map(line).collect::<Vec<_>>().join("\n")
    }

    fn below<'a>(&'a self, span: &'a Span, depth: usize) -> Vec<(usize, &'a Span)> {
        let children = self
            .spans
            .iter()
            .filter(|child| child.parent.as_ref() == Some(&span.id));
        let rest = children.flat_map(|child| self.below(child, depth + 1));
        [(depth, span)].into_iter().chain(rest).collect()
    }
}

impl Span {
    /// An attribute's value, or `""`.
    pub fn tag(&self, key: &str) -> &str {
        self.tags.get(key).map_or("", String::as_str)
    }
}

/// The configuration in `deploy/jaeger`, with every listener moved to loopback.
fn configuration(ports: &Ports, ui: Option<&Path>, tls: &Value) -> Result<Value> {
    let file = workspace_root().join("deploy/jaeger/config.yaml");
    let mut config = manifests::read_file(&file)?.pop().context("it is empty")?;
    for (protocol, port) in [("grpc", &ports.otlp_grpc), ("http", &ports.otlp_http)] {
        let receiver = &mut config["receivers"]["otlp"]["protocols"][protocol];
        receiver["endpoint"] = json!(port.to_string());
        if !tls.is_null() {
            receiver["tls"] = tls.clone();
        }
    }
    let query = &mut config["extensions"]["jaeger_query"];
    query["http"]["endpoint"] = json!(ports.query_http.to_string());
    query["grpc"]["endpoint"] = json!(ports.query_grpc.to_string());
    query["ui"]["assets_path"] = json!(ui.unwrap_or(Path::new("")));
    Ok(config)
}

/// Runs the older Jaeger for a moment, and saves the UI that it serves.
async fn save_ui(dir: &Path) -> Result<()> {
    let mut command = programs::JAEGER_WITH_UI.command().await?;
    let (query, collector) = (Port::reserve()?, Port::reserve()?);
    command
        .env("JAEGER_DISABLED", "true")
        .arg(format!("--query.http-server.host-port={query}"))
        .arg(format!("--collector.grpc-server.host-port={collector}"))
        .arg(format!("--reporter.grpc.host-port={collector}"));
    // Each of these would otherwise be on every interface.
    for listener in [
        "admin.http.",
        "collector.http-server.",
        "http-server.",
        "processor.jaeger-binary.server-",
        "processor.jaeger-compact.server-",
        "processor.zipkin-compact.server-",
        "query.grpc-server.",
    ] {
        command.arg(format!("--{listener}host-port=127.0.0.1:0"));
    }
    let scratch = Scratch::new()?;
    let donor = Process::spawn(&mut command, scratch.unique("log"))?;
    let fetch = async |path: &str| {
        web::get(&format!("{}/{path}", query.url()))
            .await?
            .success()
    };
    let index = donor
        .wait_until("to serve its UI", async || fetch("").await)
        .await?
        .text();

    let assets: Vec<_> = index
        .split('"')
        .filter_map(|quoted| quoted.strip_prefix("./static/"))
        .collect();
    ensure!(
        !assets.is_empty(),
        "Jaeger's index page names no script or style sheet"
    );
    for asset in assets {
        let file = dir.join("static").join(asset);
        fs::create_dir_all(file.parent().unwrap_or(dir))?;
        fs::write(file, fetch(&format!("static/{asset}")).await?.body)?;
    }
    Ok(fs::write(dir.join("index.html"), index)?)
}
