mod requests;
mod streams;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { cases: 96, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}
