//! Requests to the model: `stream` makes one, `compactor` keeps the history within the window, and `replies` gets
//! the next reply of a turn with both.

mod compactor;
mod replies;
mod side_question;
mod stream;

pub use compactor::Compactor;
pub use replies::ReplyFetcher;
pub use side_question::SideQuestion;
pub use stream::ModelStream;
