//! Rules, modes and hooks, through the whole program.
