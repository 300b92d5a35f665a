#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| fleet_bundle::fuzz::fleet_yaml(data));
