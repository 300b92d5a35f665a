//! The `capi-kubeconfig-operator` binary.

use capi_kubeconfig_operator::run;
use operator_core::{flags, process};

fn main() -> anyhow::Result<()> {
    Ok(process::block_on(run(flags::parse(Vec::new)))??)
}
