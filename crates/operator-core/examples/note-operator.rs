//! Copies the text of each Note into a ConfigMap of the same name.
//!
//! `note-operator crds | kubectl apply -f -` installs the kind. `--leader-elect`, `/metrics` and
//! the `OTEL_*` variables work as in every operator.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::ObjectMeta;
use kube::{CustomResource, CustomResourceExt, Resource, ResourceExt};
use operator_core::Key;
use operator_core::apply::Applier;
use operator_core::conditions::{self, Finding, READY};
use operator_core::controller::{Controller, Next, Queue};
use operator_core::error::{AnyFailure, Failure};
use operator_core::events::{Event, Events};
use operator_core::flags::{self, ProcessArgs};
use operator_core::ownership::Claim;
use operator_core::process::{self, Identity, Process};
use operator_core::reconcile::{ForResource, Lookup, ResourceReconciler};
use operator_core::watch::{Cache, Watch};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NAME: &str = "note-operator";

#[derive(clap::Parser)]
struct Args {
    #[command(flatten)]
    process: ProcessArgs,
}

#[derive(Clone, Debug, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.quintet.dev", version = "v1", kind = "Note")]
#[kube(namespaced, status = "NoteStatus")]
struct NoteSpec {
    text: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
struct NoteStatus {
    #[serde(default)]
    conditions: Vec<Condition>,
}

struct Context {
    notes: Cache<Note>,
    maps: Cache<ConfigMap>,
    applier: Applier,
}

impl ResourceReconciler for Context {
    type Object = Note;
    type Status = NoteStatus;
    type Findings = ();
    type Error = AnyFailure;

    async fn get(&self, key: &Key) -> Result<Lookup<Note>, AnyFailure> {
        Ok(self.notes.try_get(key))
    }

    async fn converge(&self, note: &mut Arc<Note>, (): &mut ()) -> Result<Next, AnyFailure> {
        let desired = ConfigMap {
            metadata: ObjectMeta {
                namespace: note.namespace(),
                name: Some(note.name_any()),
                labels: Some([("app.kubernetes.io/managed-by".into(), NAME.into())].into()),
                owner_references: Some(Vec::from_iter(note.controller_owner_ref(&()))),
                ..ObjectMeta::default()
            },
            data: Some([("text".into(), note.spec.text.clone())].into()),
            ..ConfigMap::default()
        };
        let live = self.maps.get(&Key::of(&desired));
        let uid = note.uid().unwrap_or_default();
        let applied = self
            .applier
            .apply(&desired, live, Claim::ControlledBy(&uid));
        self.maps.remember(&*applied.await?.object);
        Ok(Next::Wait)
    }

    fn report(
        &self,
        meta: &ObjectMeta,
        _: Option<&Note>,
        (): &(),
        failure: Option<&AnyFailure>,
        status: &mut NoteStatus,
    ) -> Vec<Event> {
        let ready = Finding {
            type_: READY,
            status: failure.is_none(),
            reason: failure.map_or("Copied", Failure::reason),
            message: &failure.map(AnyFailure::to_string).unwrap_or_default(),
        };
        let now = jiff::Timestamp::now();
        conditions::set(&mut status.conditions, ready, meta.generation, now);
        Vec::from_iter(failure.map(Event::failure))
    }

    fn reported(&self, note: &Note, (): &()) {
        self.notes.remember(note);
    }
}

async fn run(args: Args) -> Result<(), process::Error> {
    let identity = Identity::new(NAME, env!("CARGO_PKG_VERSION"));
    let mut process = Process::start(identity, &args.process).await?;
    let (client, queue) = (process.client(), Queue::new());
    let maps = Watch::all().labels(&format!("app.kubernetes.io/managed-by={NAME}"));
    let context = Context {
        notes: process.watch(Watch::all().enqueue(&queue)),
        maps: process.watch(maps.keep_managed_fields().enqueue_owners::<Note>(&queue)),
        applier: Applier::new(client.clone(), NAME),
    };
    let events = Events::new(client.clone(), NAME);
    let reconciler = ForResource::new(Arc::new(context), client, events);
    process.reconcile(Controller::new("note", "Note", &queue), reconciler);
    process.run().await
}

fn main() -> anyhow::Result<()> {
    let args = flags::parse(|| vec![Note::crd()]);
    Ok(process::block_on(run(args))??)
}
