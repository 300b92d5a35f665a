# Each line that `cargo xtask gen-crds --against` may report, with the reason for it.
