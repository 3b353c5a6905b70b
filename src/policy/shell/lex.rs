//! The grammar of words: quotes, expansions and here-documents.

use std::cell::OnceCell;
use std::rc::Rc;

use super::syntax::{Expansion, Node, Piece, Word, is_name};
use super::{Span, UNKNOWN, old_bash};

/// The deepest nesting of brackets, blocks and substitutions, which keeps the recursion from overflowing the stack.
const MAX_DEPTH: usize = 32;
const UNCLOSED: &str = "a quote or bracket is not closed";

pub type Parsed<T> = Result<T, &'static str>;

pub struct Parser<'a> {
    source: &'a str,
    pub at: usize,
    pub fixed_span: Option<Span>,
    depth: usize,
    is_in_substitution: bool,
    /// The here-documents whose text starts on the next line.
    pub pending_documents: Vec<HereDocument>,
}

pub struct HereDocument {
    delimiter: String,
    is_literal: bool,
    strips_tabs: bool,
    text: Rc<OnceCell<Word>>,
}

impl HereDocument {
    pub fn new(word: &Word, strips_tabs: bool, text: Rc<OnceCell<Word>>) -> Parsed<Self> {
        let plain = |piece: &Piece| match piece {
            Piece::Bare(text) | Piece::Quoted(text) if !text.contains(UNKNOWN) => Ok(text.clone()),
            _ => Err("a here-document has an expansion in its delimiter"),
        };
        let delimiter = word.pieces.iter().map(plain).collect::<Parsed<_>>()?;
        let is_literal = word.pieces.iter().any(|piece| matches!(piece, Piece::Quoted(_)));
        Ok(Self { delimiter, is_literal, strips_tabs, text })
    }
}

/// Moving through the text.
impl<'a> Parser<'a> {
    pub fn new(source: &'a str, fixed_span: Option<Span>, depth: usize) -> Self {
        Self { source, at: 0, fixed_span, depth, is_in_substitution: false, pending_documents: Vec::new() }
    }

    fn rest(&self) -> &'a str {
        self.source.get(self.at..).unwrap_or_default()
    }

    pub fn since(&self, start: usize) -> &'a str {
        self.source.get(start..self.at).unwrap_or_default()
    }

    pub fn span(&self, start: usize) -> Span {
        self.fixed_span.unwrap_or((start, start + self.since(start).trim_end().len()))
    }

    /// A backslash before a line end joins the lines, even in the middle of a word or an operator.
    pub fn peek(&mut self) -> Option<char> {
        while self.rest().starts_with("\\\n") {
            self.at += 2;
        }
        self.rest().chars().next()
    }

    pub fn next(&mut self) -> Option<char> {
        self.peek();
        self.next_verbatim()
    }

    fn next_verbatim(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn next_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        self.peek().filter(|c| wanted(*c)).and_then(|_| self.next())
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.next_if(&wanted)).collect()
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let start = self.at;
        let found = text.chars().all(|c| self.next() == Some(c));
        if !found {
            self.at = start;
        }
        found
    }

    pub fn sees(&mut self, text: &str) -> bool {
        let start = self.at;
        let found = self.eat(text);
        self.at = start;
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        self.eat(text).then_some(()).ok_or(UNCLOSED)
    }

    /// The next word as written, without moving on. Quoted, it is no keyword, and so equals none.
    pub fn keyword(&mut self) -> String {
        let start = self.at;
        let word = std::iter::from_fn(|| self.next_if(|c| !ends_word(c))).take(64).collect();
        self.at = start;
        word
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.keyword() == keyword && self.eat(keyword)
    }

    /// Skips spaces, tabs and a comment.
    pub fn skip_blanks(&mut self) {
        while self.next_if(|c| c == ' ' || c == '\t').is_some() {}
        if self.peek() == Some('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    pub fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            for document in std::mem::take(&mut self.pending_documents) {
                let text = self.here_document(&document)?;
                document.text.get_or_init(|| text);
            }
            self.skip_blanks();
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_DEPTH {
            return Err("it is nested too deeply");
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }
}

/// Words.
impl Parser<'_> {
    pub fn word(&mut self) -> Parsed<Option<Word>> {
        self.skip_blanks();
        let start = self.at;
        let mut pieces = Vec::new();
        loop {
            if self.eat("<(") || self.eat(">(") {
                pieces.push(Piece::Expansion { is_quoted: true, expansion: Expansion::Process(self.substitution()?) });
            } else if let Some(c) = self.next_if(|c| !ends_word(c)) {
                self.unquoted(c, &mut pieces)?;
            } else {
                return Ok((!pieces.is_empty()).then(|| Word { pieces, span: self.span(start) }));
            }
        }
    }

    pub fn required_word(&mut self) -> Parsed<Word> {
        self.word()?.ok_or("a word is missing after an operator or keyword")
    }

    fn unquoted(&mut self, c: char, pieces: &mut Vec<Piece>) -> Parsed<()> {
        match c {
            '\\' => push_quoted(pieces, self.next_verbatim().unwrap_or('\\')),
            '\'' => pieces.push(Piece::Quoted(self.single_quoted()?)),
            '$' if self.eat("'") => pieces.push(Piece::Quoted(self.escaped_string()?)),
            '$' if self.sees("\"") => {}
            '"' => self.double_quoted(Some('"'), pieces)?,
            _ => match (self.expansion(c, false)?, pieces.last_mut()) {
                (Some(expansion), _) => pieces.push(Piece::Expansion { is_quoted: false, expansion }),
                (None, Some(Piece::Bare(text))) => text.push(c),
                (None, _) => pieces.push(Piece::Bare(c.into())),
            },
        }
        Ok(())
    }

    fn single_quoted(&mut self) -> Parsed<String> {
        let (text, _) = self.rest().split_once('\'').ok_or(UNCLOSED)?;
        self.at += text.len() + 1;
        Ok(text.to_owned())
    }

    /// A here-document's text reads the same way, but has no `end`.
    fn double_quoted(&mut self, end: Option<char>, pieces: &mut Vec<Piece>) -> Parsed<()> {
        pieces.push(Piece::Quoted(String::new()));
        loop {
            match self.next() {
                found if found == end => return Ok(()),
                None => return Err(UNCLOSED),
                Some('\\') if self.rest().starts_with(|c| "$`\\".contains(c) || Some(c) == end) => {
                    push_quoted(pieces, self.next_verbatim().ok_or(UNCLOSED)?);
                }
                Some(c) => match self.expansion(c, end.is_some())? {
                    Some(expansion) => pieces.push(Piece::Expansion { is_quoted: true, expansion }),
                    None => push_quoted(pieces, c),
                },
            }
        }
    }

    /// `$'…'`
    fn escaped_string(&mut self) -> Parsed<String> {
        let mut text = String::new();
        loop {
            let c = match self.next_verbatim().ok_or(UNCLOSED)? {
                '\'' => return Ok(text),
                '\\' => match self.next_verbatim().ok_or(UNCLOSED)? {
                    'n' => '\n',
                    't' => '\t',
                    'r' => '\r',
                    'e' | 'E' => '\x1b',
                    'x' => self.character_code(16, 2),
                    'u' => self.character_code(16, 4),
                    'U' => self.character_code(16, 8),
                    '0'..='7' => {
                        self.at -= 1;
                        self.character_code(8, 3)
                    }
                    c @ ('\\' | '\'' | '"') => c,
                    _ => UNKNOWN,
                },
                c => c,
            };
            text.push(c);
        }
    }

    /// Beyond ASCII it depends on the locale, and a zero cuts the string short: both are unknown text.
    fn character_code(&mut self, radix: u32, most_digits: usize) -> char {
        let digits: String = self.rest().chars().take(most_digits).take_while(|c| c.is_digit(radix)).collect();
        self.at += digits.len();
        u32::from_str_radix(&digits, radix).ok().and_then(char::from_u32).filter(char::is_ascii).unwrap_or(UNKNOWN)
    }

    /// The expansion that `c`, already taken, begins.
    fn expansion(&mut self, c: char, is_in_quotes: bool) -> Parsed<Option<Expansion>> {
        Ok(Some(match c {
            '`' => Expansion::Output(self.backticks(is_in_quotes)?),
            '$' if self.eat("((") => Expansion::Arithmetic(self.nested(Self::arithmetic)?),
            '$' if self.eat("(") => Expansion::Output(self.substitution()?),
            '$' if self.eat("{") => self.nested(Self::parameter)?,
            '$' if self.sees("[") => return Err("it uses the old `$[…]` arithmetic"),
            '$' => return Ok(self.parameter_name().map(Expansion::Variable)),
            _ => return Ok(None),
        }))
    }

    fn parameter_name(&mut self) -> Option<String> {
        let special = self.next_if(|c| c.is_ascii_digit() || "@*#?-$!".contains(c)).map(String::from);
        special.or_else(|| Some(self.take_while(|c| c.is_ascii_alphanumeric() || c == '_'))).filter(|it| !it.is_empty())
    }

    /// After `${`.
    fn parameter(&mut self) -> Parsed<Expansion> {
        let name = self.parameter_name().ok_or("it has a `${` without a name")?;
        if self.eat("}") {
            return Ok(Expansion::Variable(name));
        }
        let start = self.at;
        let mut operand = Vec::new();
        loop {
            match self.next().ok_or(UNCLOSED)? {
                '}' => break,
                // Whether these quote anything depends on the operator and on the quotes around.
                '\'' if self.rest().split('\'').next().is_some_and(|text| text.contains(['$', '`', '"', '}'])) => {
                    return Err("it has quotes inside `${…}` that shells read differently");
                }
                '$' if self.sees("'") => return Err("it has `$'…'` inside `${…}`"),
                '<' | '>' if self.sees("(") => return Err("it has a process substitution inside `${…}`"),
                c => self.unquoted(c, &mut operand)?,
            }
        }
        let operator = self.since(start);
        let is_plain = match name.as_str() {
            "!" => false,
            "#" => operator.strip_suffix('}').is_some_and(is_name),
            _ => {
                operator.strip_prefix(':').unwrap_or(operator).starts_with(['-', '+', '?'])
                    || operator.starts_with(['#', '%', '/', '^', ','])
            }
        };
        Ok(Expansion::Altered { name, operand, is_plain })
    }

    /// After `((`, which began at `start`.
    pub fn arithmetic_word(&mut self, start: usize) -> Parsed<Word> {
        let expansion = Expansion::Arithmetic(self.arithmetic()?);
        Ok(Word { pieces: vec![Piece::Expansion { is_quoted: true, expansion }], span: self.span(start) })
    }

    fn arithmetic(&mut self) -> Parsed<Vec<Piece>> {
        let mut pieces = Vec::new();
        let mut open = 0_usize;
        loop {
            let c = self.next().ok_or(UNCLOSED)?;
            match c {
                ')' if open == 0 && self.eat(")") => return Ok(pieces),
                ')' => open = open.checked_sub(1).ok_or("a `((` is not arithmetic; write `( (` for subshells")?,
                '(' => open += 1,
                '\'' | '\\' => return Err("it has quotes inside arithmetic"),
                _ => {}
            }
            self.unquoted(c, &mut pieces)?;
        }
    }

    /// After `$(`, `<(` or `>(`.
    fn substitution(&mut self) -> Parsed<Node> {
        let outer =
            (std::mem::take(&mut self.pending_documents), std::mem::replace(&mut self.is_in_substitution, true));
        let start = self.at;
        let commands = self.list()?;
        if !self.pending_documents.is_empty() {
            return Err("a here-document starts inside brackets and goes on outside them");
        }
        (self.pending_documents, self.is_in_substitution) = outer;
        self.expect(")")?;
        Ok(match old_bash::ends_alike(self.since(start)) {
            true => commands,
            false => Node::Sequence(vec![commands, Node::MisreadByOldBash(self.span(start))]),
        })
    }

    fn backticks(&mut self, is_in_quotes: bool) -> Parsed<Node> {
        let start = self.at - 1;
        let mut source = String::new();
        loop {
            match self.next().ok_or(UNCLOSED)? {
                '`' => break,
                '\\' if self.rest().starts_with(|c| "$`\\".contains(c) || (is_in_quotes && c == '"')) => {
                    source.extend(self.next_verbatim());
                }
                c => source.push(c),
            }
        }
        let mut commands = Vec::new();
        Parser::new(&source, Some(self.span(start)), self.depth).all(&mut commands)?;
        Ok(Node::Sequence(commands))
    }

    fn here_document(&mut self, document: &HereDocument) -> Parsed<Word> {
        let start = self.at;
        let mut text = String::new();
        while !self.rest().is_empty() {
            let whole = self.line(!document.is_literal);
            let line = if document.strips_tabs { whole.trim_start_matches('\t') } else { &whole };
            if line == document.delimiter || whole == document.delimiter {
                break;
            } else if self.is_in_substitution && line.starts_with(&document.delimiter) && line.contains(')') {
                return Err("a here-document's last line also closes a bracket");
            }
            text.extend([line, "\n"]);
        }
        let mut word = Word { pieces: Vec::new(), span: self.span(start) };
        if document.is_literal {
            word.pieces.push(Piece::Quoted(text));
        } else {
            Parser::new(&text, Some(word.span), self.depth).double_quoted(None, &mut word.pieces)?;
        }
        Ok(word)
    }

    fn line(&mut self, joins: bool) -> String {
        let mut line = String::new();
        while let Some(c) = if joins { self.next() } else { self.next_verbatim() }.filter(|c| *c != '\n') {
            line.push(c);
            if joins && c == '\\' {
                line.extend(self.next_verbatim());
            }
        }
        line
    }
}

fn ends_word(c: char) -> bool {
    " \t\n|&;()<>".contains(c)
}

fn push_quoted(pieces: &mut Vec<Piece>, c: char) {
    match pieces.last_mut() {
        Some(Piece::Quoted(text)) => text.push(c),
        _ => pieces.push(Piece::Quoted(c.into())),
    }
}
