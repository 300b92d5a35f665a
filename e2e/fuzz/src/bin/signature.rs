#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| git_remote::fuzz::signature(data));
