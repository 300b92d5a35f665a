//! Follows Git repositories for Fleet.
