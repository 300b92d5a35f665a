//! The `entitlement-operator` binary.

use operator_core::{flags, process};

fn main() -> anyhow::Result<()> {
    let args = flags::parse(Vec::new);
    Ok(process::block_on(entitlement_operator::run(args))??)
}
