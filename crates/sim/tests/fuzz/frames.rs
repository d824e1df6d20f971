//! Every stored or sent format, with damaged bytes.

use muster_fuzz::cases;
use muster_ledger::Command;
use muster_model::{
    codec,
    wire::{ToAgent, ToLeader},
};

/// The pinned bytes of that `kind`.
fn samples(kind: &str) -> Vec<Vec<u8>> {
    let lines = include_str!("../../../ledger/tests/formats.golden").lines();
    let chosen = lines.filter_map(|line| line.strip_prefix(kind)?.split_once(' '));
    chosen.map(|(_, bytes)| hex::decode(bytes).unwrap()).collect()
}

macro_rules! decodes_or_is_refused {
    ($($test:ident: $kind:literal as $type:ty),+) => {$(
        #[test]
        fn $test() {
            let (samples, mut accepted) = (samples($kind), 0);
            let damage = |fuzzer: &mut muster_fuzz::Fuzzer| {
                let sample = fuzzer.pick(&samples);
                if fuzzer.dice.bool() { fuzzer.bytes(sample) } else { fuzzer.cbor(sample) }
            };
            cases(5_000, damage, |bytes| {
                if let Ok(value) = codec::decode::<$type>(bytes) {
                    assert_eq!(codec::decode::<$type>(&codec::encode(&value)).unwrap(), value);
                    accepted += 1;
                }
            });
            assert!(accepted > 500, "only {accepted} were accepted");
        }
    )+};
}

decodes_or_is_refused! {
    an_agents_frame_decodes_or_is_refused: "agent:" as ToLeader,
    a_leaders_frame_decodes_or_is_refused: "leader:" as ToAgent,
    a_logged_command_decodes_or_is_refused: "log:" as Command
}
