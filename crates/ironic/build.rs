//! Links a release binary with `rare-code.ld`.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=rare-code.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // The default linkers read such a script, but mold and gold do not.
    let has_own_linker = !variable("RUSTC_LINKER").is_empty()
        || ["fuse-ld", "ld-path"]
            .iter()
            .any(|flag| variable("CARGO_ENCODED_RUSTFLAGS").contains(flag));
    let is_linux = variable("CARGO_CFG_TARGET_OS") == "linux";
    if variable("PROFILE") == "release" && is_linux && !has_own_linker {
        let folder = variable("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{folder}/rare-code.ld");
    }
}
