//! What a model can do. One file a tool.
//!
//! A call has two halves. [`Tool::prepare`] checks the arguments and says what would happen, changing nothing.
//! The [`Work`] that it returns is carried out only with the gate's permit. Descriptions and errors are the model's
//! interface, so each error says what to try next.

mod tool;

pub use tool::*;
