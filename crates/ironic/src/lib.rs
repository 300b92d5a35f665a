//! Installs and upgrades Ironic.
