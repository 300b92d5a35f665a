//! Runs a command beside a real one-node cluster. See [`e2e::node`].

fn main() -> anyhow::Result<()> {
    e2e::node::main()
}
