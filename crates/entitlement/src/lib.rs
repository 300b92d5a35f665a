//! Keeps a verified entitlement token in a Secret.
