//! The gate.

/// Proof that the gate let a call through. Only this module can make one.
#[derive(Debug)]
pub struct Permit(());
