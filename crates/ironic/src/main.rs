//! The `ironic-operator` binary.

use ironic_operator::{crds, run};
use operator_core::{flags, process};

fn main() -> anyhow::Result<()> {
    Ok(process::block_on(run(flags::parse(crds)))??)
}
