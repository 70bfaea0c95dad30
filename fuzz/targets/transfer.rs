#![no_main]

use elastic_cluster::fuzz;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|input: &[u8]| fuzz::transfer(input));
fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    fuzz::mutate_json(data, size, most, seed).unwrap_or_else(|| fuzzer_mutate(data, size, most))
});
