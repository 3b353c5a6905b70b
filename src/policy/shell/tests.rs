//! The parser against bash itself.
