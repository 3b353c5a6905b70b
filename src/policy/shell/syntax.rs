//! The tree of a command line. It keeps what decides which commands run, where and with what, and nothing else.

use std::cell::OnceCell;
use std::rc::Rc;

use super::Span;

pub enum Node {
    /// Marks a substitution that bash 3.2 may end elsewhere.
    MisreadByOldBash(Span),
    Simple(Simple),
    Sequence(Vec<Node>),
    /// Commands joined by `&&` and `||`. The flag marks those after `||`.
    Chain(Vec<(bool, Node)>),
    Pipeline {
        stages: Vec<Node>,
        written: String,
        span: Span,
    },
    /// Also a command in the background.
    Subshell(Box<Node>),
    /// Each may or may not run.
    Branches(Vec<Node>),
    Loop(Box<Node>),
    For {
        name: String,
        values: Vec<Word>,
        body: Box<Node>,
        span: Span,
    },
    /// Words that are only expanded, such as the subject of a `case`.
    Words(Vec<Word>),
    /// `[[ … ]]`
    Test(Vec<Word>, Span),
    Function(Box<Node>, Span),
    Redirected(Box<Node>, Vec<Redirect>),
}

pub struct Simple {
    pub assignments: Vec<(String, Word)>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    /// The assignments and words, one space apart.
    pub written: String,
    pub span: Span,
}

pub struct Redirect {
    pub kind: RedirectKind,
    /// A here-document's text follows its line, so it is filled in later.
    pub word: Rc<OnceCell<Word>>,
    pub span: Span,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RedirectKind {
    Read,
    Write,
    /// `>&` and `<&`: a descriptor, or else a file to write.
    Duplicate,
    /// The word itself is the input.
    Text,
}

#[derive(Default)]
pub struct Word {
    pub pieces: Vec<Piece>,
    pub span: Span,
}

pub enum Piece {
    /// Open to brace, tilde and file name expansion.
    Bare(String),
    Quoted(String),
    Expansion {
        is_quoted: bool,
        expansion: Expansion,
    },
}

pub enum Expansion {
    Variable(String),
    /// `${name…}` or an array. It is plain if it can neither assign nor evaluate.
    Altered {
        name: String,
        operand: Vec<Piece>,
        is_plain: bool,
    },
    Arithmetic(Vec<Piece>),
    /// `$(…)` or backticks.
    Output(Node),
    /// `<(…)` or `>(…)`.
    Process(Node),
}

/// The length of the variable name that `text` starts with.
pub fn name_length(text: &str) -> usize {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return 0;
    }
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && name_length(text) == text.len()
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_digit())
}
