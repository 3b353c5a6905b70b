//! The data that the layers exchange. Nothing here does I/O or holds a channel, a closure or a widget.
//!
//! Front ends send [`Request`]s, and receive [`Response`]s and [`Event`]s.
//! An event is either an [`Entry`], which is a line of the
//! session log and so a stored format, or a disposable [`Live`] preview.

mod archive;
mod ask;
mod change;
mod effect;
mod entry;
mod event;
mod guards;
mod ids;
mod live;
mod message;
mod profile;
mod program;
mod report;
mod request;
mod response;
mod restore;
mod session;
mod statistics;
mod task;
mod team;
mod timeline;
mod tool;
mod tool_traits;

pub use archive::*;
pub use ask::*;
pub use change::*;
pub use effect::*;
pub use entry::*;
pub use event::*;
pub use guards::*;
pub use ids::*;
pub use live::*;
pub use message::*;
pub use profile::*;
pub use program::*;
pub use report::*;
pub use request::*;
pub use response::*;
pub use restore::*;
pub use session::*;
pub use statistics::*;
pub use task::*;
pub use team::*;
pub use timeline::*;
pub use tool::*;
pub use tool_traits::*;
