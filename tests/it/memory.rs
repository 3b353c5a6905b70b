//! Memory as users meet it. `src/memory/tests` has the suite that every store passes.
