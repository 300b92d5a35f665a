//! ironic-operator, from outside.

mod children;
mod command_line;
mod convergence;
mod credentials;
mod defaults;
mod fixture;
mod linked_objects;
mod own_schema;
mod readiness;
mod restarts;
mod takeover;
mod traces;
mod troubles;
mod upgrades;
mod validation;
