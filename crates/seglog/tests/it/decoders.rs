//! The decoders, on bytes that nobody encoded.

use bucketlog_seglog::fuzz;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_bytes_make_a_decoder_panic(bytes in vec(prop_oneof![4 => 0..4_u8, 1 => any::<u8>()], 0..80)) {
        for decode in [fuzz::frame, fuzz::segment_header, fuzz::index, fuzz::manifest] {
            decode(&bytes);
        }
    }
}
