//! The user's files: reading them as text, changing them byte for byte, and taking changes back.
//!
//! A change starts as a `FileChange`, is shown through a [`Review`], lands through the one writer, and is recorded
//! in [`Checkpoints`]. Everything here blocks.

mod checkpoints;
mod codec;
mod diff;
mod lines;
mod matching;
mod merge;
mod nearest;
mod page;
mod picture;
mod preceding;
mod proposal;
mod review;
mod seen;
mod text;
mod tried;
mod writer;

pub use checkpoints::{Checkpoints, Claim, CommandChanges, DISCARD_NOTE, Origin, Recorded, Settled, Watch};
pub use diff::{diff, unified};
pub use merge::merge;
pub use page::{Reading, read};
pub use picture::picture;
pub use proposal::Target;
pub use review::{Review, WriteResult};
pub use seen::seen_after;
pub use tried::{FileTimes, check_tried, first_stale, moves_a_folder};
pub use writer::read_node;

/// The largest file that the file tools change.
const MAX_EDITABLE_BYTES: u64 = 16 << 20;

fn size_in_words(bytes: u64) -> String {
    match bytes {
        0..1_024 => crate::sys::text::counted(bytes as usize, "byte"),
        1_024..1_048_576 => format!("{} KiB", bytes >> 10),
        _ => format!("{:.1} MiB", bytes as f64 / 1_048_576.0),
    }
}

#[cfg(test)]
fn file_node(bytes: impl AsRef<[u8]>) -> crate::protocol::Node {
    crate::protocol::Node::File { bytes: bytes.as_ref().into(), mode: 0o644 }
}

/// The same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(7);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
