//! The `fleet-gitops-operator` binary.

use fleet_gitops_operator::{crds, run};
use operator_core::{flags, process};

fn main() -> anyhow::Result<std::process::ExitCode> {
    process::block_on(run(flags::parse(crds)))?
}
