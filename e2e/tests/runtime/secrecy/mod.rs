//! Every credential holds a marked value, and every party fails and repeats what it was sent. No mark
//! may reach a log, a span, a metric, an Event or a status.

mod capi_kubeconfig;
mod credential_plugin;
mod entitlement;
mod fleet_gitops;
mod gitreceiver;
mod ironic;
mod startup;

use std::collections::HashSet;

use e2e::proxy::Fault;

use crate::subject::Subject;

/// Damages the first answer to each request for a Secret or a token. A client that cannot decode an
/// answer is tempted to print it.
fn damage_first_answers(subject: &Subject) {
    let mut seen = HashSet::new();
    subject.proxy.inject(move |request| {
        let holds_secret = request.is_for("secrets") || request.is_for("token");
        let is_first = seen.insert((request.method.clone(), request.path.clone()));
        (holds_secret && is_first && !request.is_watch()).then_some(Fault::Truncate)
    });
}
