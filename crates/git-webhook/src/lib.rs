//! Verifies and parses Git hosts' push deliveries.
