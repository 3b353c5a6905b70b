//! Completions and the man page, from the same definition as `--help`.

use std::io::{self, Write};

use clap::CommandFactory;

use super::Outcome;
use super::args::Args;

pub fn completions(shell: clap_complete::Shell) -> Outcome {
    // The generator panics if its writer fails, as a closed pipe would.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "longrein", &mut script);
    io::stdout().write_all(&script)?;
    Ok(0)
}

pub fn man_page() -> Outcome {
    clap_mangen::Man::new(Args::command()).render(&mut io::stdout().lock())?;
    Ok(0)
}
