//! Black-box tests of `entitlement-operator`.

mod aws;
mod aws_failures;
mod marketplace;
mod offline;
mod startup;
mod support;
