//! Evaluates words, and records the commands that their expansions run.

use super::expand::{self, Atom};
use super::syntax::{Expansion, Piece, Word, is_name, is_number};
use super::walk::Walker;
use super::wrappers::Input;
use super::{Part, PartKind, Span, UNKNOWN, WorkingDir};

impl Walker<'_> {
    pub fn home(&self) -> String {
        self.state.variables.get("HOME").cloned().unwrap_or_else(|| UNKNOWN.into())
    }

    pub fn arguments(&mut self, word: &Word) -> Vec<String> {
        let atoms = self.atoms(&word.pieces, word.span);
        expand::arguments(atoms, &self.home(), &self.state.folder, &mut self.entries_left)
    }

    /// A word where nothing splits or matches files.
    pub fn text(&mut self, word: &Word) -> String {
        let atoms = self.atoms(&word.pieces, word.span);
        expand::text(&expand::tilde(atoms, &self.home()))
    }

    fn atoms(&mut self, pieces: &[Piece], span: Span) -> Vec<Atom> {
        let mut atoms = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Bare(text) => atoms.extend(text.chars().map(Atom::Bare)),
                Piece::Quoted(text) => atoms.extend([Atom::Quotes].into_iter().chain(text.chars().map(Atom::Literal))),
                Piece::Expansion { is_quoted, expansion } => {
                    // Braces come first, so `$a{b,c}` names other variables than `a`.
                    let joins =
                        matches!(pieces.get(index + 1), Some(Piece::Bare(next)) if next.starts_with(['{', ',', '}']));
                    let value =
                        self.value(expansion, span).filter(|value| !joins && self.consume_steps(value.len() / 100));
                    let atom = if *is_quoted { Atom::Literal } else { Atom::Expanded };
                    atoms.extend(value.unwrap_or_else(|| UNKNOWN.into()).chars().map(atom));
                }
            }
        }
        atoms
    }

    fn value(&mut self, expansion: &Expansion, span: Span) -> Option<String> {
        match expansion {
            Expansion::Variable(name) => self.variable(name, span),
            Expansion::Altered { name, operand, is_plain } => {
                self.variable(name, span);
                self.atoms(operand, span);
                if !is_plain {
                    self.state.forget_variables();
                    self.push_part(
                        span,
                        PartKind::Unusual("uses an array, or an expansion that can assign or evaluate"),
                    );
                }
                None
            }
            Expansion::Arithmetic(pieces) => {
                let formula = expand::text(&self.atoms(pieces, span));
                let names = || formula.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|it| is_name(it));
                let is_known = |name: &str| self.state.variables.get(name).is_some_and(|value| is_number(value));
                if formula.contains(UNKNOWN) || !names().all(is_known) {
                    self.push_part(span, PartKind::Unusual("computes with text that is not known to be a number"));
                }
                if formula.contains('=') || formula.contains("++") || formula.contains("--") {
                    names().for_each(|name| drop(self.state.variables.remove(name)));
                }
                None
            }
            Expansion::Output(commands) => {
                let known = self.parts.len();
                self.in_subshell(|walker| walker.node(commands));
                match self.parts.get(known..) {
                    Some([Part { kind: PartKind::Run(run), .. }]) if run.written == "pwd" => self.variable("PWD", span),
                    Some([Part { kind: PartKind::Run(run), .. }])
                        if matches!(&*run.written, "mktemp" | "mktemp -d") =>
                    {
                        Some("/tmp/tmp.XXXXXXXXXX".to_owned())
                    }
                    _ => None,
                }
            }
            Expansion::Process(commands) => {
                let outer = std::mem::replace(&mut self.input, Input::Unknown);
                self.in_subshell(|walker| walker.node(commands));
                self.input = outer;
                Some("/dev/fd/63".to_owned())
            }
        }
    }

    fn variable(&mut self, name: &str, span: Span) -> Option<String> {
        if let ("PWD", WorkingDir { candidates, is_uncertain: false }) = (name, &self.state.folder)
            && let [only] = candidates.as_slice()
        {
            return only.to_str().map(str::to_owned);
        }
        let value = self.state.variables.get(name).cloned();
        if value.is_none()
            && ["KEY", "TOKEN", "SECRET", "PASSW", "CREDENTIAL", "_URL"].iter().any(|it| name.contains(it))
        {
            self.push_part(span, PartKind::Unusual("uses a variable that may hold a secret"));
        }
        value
    }
}
