//! Whatever happens on the way, the Bundles end at what Git says, and the status tells the truth.

mod admission;
mod deliveries;
mod fairness;
mod job;
mod model;
mod renames;
mod status;
mod support;
mod writing;
