//! The four panes.
