//! Real hooks, through a real shell.
