//! The user's files: reading them as text, changing them byte for byte, and undoing changes.
//!
//! A change starts as a `FileChange`, is shown through a [`Review`], is written by `writer`, and is recorded in
//! [`Checkpoints`]. Everything here blocks.

mod checkpoints;
mod codec;
mod content;
mod diff;
mod images;
mod lines;
mod matching;
mod merge;
mod nearest;
mod notebook;
mod page;
mod patch;
pub mod pdf;
mod preceding;
mod proposal;
mod review;
mod seen;
mod text;
mod try_run;
mod walk;
mod writer;

pub use checkpoints::{
    Checkpoints, CommandChanges, DISCARD_NOTE, Origin, Recorded, RecordedContents, ReviewClaim, ReviewOutcome, Watch,
};
pub use diff::{diff, unified};
pub use images::picture;
pub use merge::merge;
pub use notebook::{CellEdit, CellKind};
pub use page::{PageRequest, ReadOutput, read};
pub use patch::{FilePatch, PatchAction, parse_patch};
pub use proposal::{EditTarget, as_replacement};
pub use review::{Review, WriteResult};
pub use seen::{SeenWatch, changed_since, seen_after};
pub use text::{read_text, text_of};
pub use try_run::{FileTimes, check_try_run, first_stale, moves_a_folder};
pub use walk::unignored_files;
pub use writer::read_node;

/// The largest file that the file tools change.
const MAX_EDITABLE_BYTES: u64 = 16 << 20;

fn format_size(bytes: u64) -> String {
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
