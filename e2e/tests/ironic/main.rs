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
mod takeover;
mod traces;
mod upgrades;
mod validation;
