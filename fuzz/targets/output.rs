#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| elastic_cluster::fuzz::output(input));
