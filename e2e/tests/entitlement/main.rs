//! Black-box tests of `entitlement-operator`.

mod aws;
mod aws_failures;
mod licenses;
mod marketplace;
mod offline;
mod ownership;
mod startup;
mod support;
