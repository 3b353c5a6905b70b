//! Tables of calls and their verdicts.
