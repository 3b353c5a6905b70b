//! The data that the layers exchange. Nothing here does I/O or holds a channel, a closure or a widget.
//!
//! Front ends send [`Command`]s and receive [`Event`]s. An event is either an [`Entry`], which is a line of the
//! session log and so a stored format, or a disposable [`Live`] preview.

mod ask;
mod change;
mod command;
mod effect;
mod entry;
mod event;
mod guards;
mod ids;
mod message;
mod report;
mod restore;
mod session;
mod statistics;
mod task;
mod tool;

pub use ask::*;
pub use change::*;
pub use command::*;
pub use effect::*;
pub use entry::*;
pub use event::*;
pub use guards::*;
pub use ids::*;
pub use message::*;
pub use report::*;
pub use restore::*;
pub use session::*;
pub use statistics::*;
pub use task::*;
pub use tool::*;
