//! A fuzz target. The function that it calls describes the input.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| ironic_operator::fuzz::pod_log(data));
