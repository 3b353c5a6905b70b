//! The layers of settings and folder trust, through the whole program.
