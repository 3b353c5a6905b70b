//! What the gate hands to a call that it lets through.

use super::LoginParts;

/// Proof that the gate let a call through. Only `policy` can make one.
#[derive(Debug)]
pub struct Permit {
    pub(super) read_only: bool,
    pub(super) review: CommandReview,
    pub(super) placement: Placement,
    pub(super) logins: LoginParts,
}

/// How the user gets to see what a command changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandReview {
    None,
    /// It runs on the real files, and what is rejected is reverted.
    After,
    /// It runs on an overlay if that works, and otherwise as for `After`.
    TryFirst,
}

/// Where a command line runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// In the sandbox if there is one, except for the parts in [`Permit::logins`].
    Inside,
    /// The model asked for this, and the user agreed.
    Outside,
    /// Outside, because the user typed it.
    User,
}

impl Permit {
    /// For a command that the user typed.
    pub fn for_user() -> Self {
        Self {
            read_only: false,
            review: CommandReview::None,
            placement: Placement::User,
            logins: LoginParts::default(),
        }
    }

    /// In plan mode the runner makes the workspace read-only as well.
    pub fn read_only(&self) -> bool {
        self.read_only
    }

    pub fn review(&self) -> CommandReview {
        self.review
    }

    pub fn placement(&self) -> Placement {
        self.placement
    }

    pub fn logins(&self) -> &LoginParts {
        &self.logins
    }

    /// Whether the line, or a part of it, may run outside the sandbox.
    pub fn leaves_sandbox(&self) -> bool {
        self.placement != Placement::Inside || !self.logins.programs.is_empty()
    }
}
