//! Tests of the harness itself: a check that cannot fail would make every other test worthless.

mod checks;
mod crds;
mod deploy;
mod git;
mod jaeger;
mod lifetime;
mod upgrade;
