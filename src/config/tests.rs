//! The layers, trust and saving, on real files.
