//! The grammar of commands, by recursive descent. `lex` has that of words.

use std::cell::OnceCell;
use std::rc::Rc;

use super::lex::{HereDocument, Parsed, Parser};
use super::syntax::{Expansion, Node, Piece, Redirect, RedirectKind, Simple, Word, is_name, name_length};
use super::{Span, in_list};

/// The commands up to the first error, which bash would run too, and that error.
/// Text that is not part of the command line as typed has the span of what it came from.
pub fn script(source: &str, fixed_span: Option<Span>) -> (Node, Option<&'static str>) {
    let mut commands = Vec::new();
    let error = Parser::new(source, fixed_span, 0).all(&mut commands).err();
    (Node::Sequence(commands), error)
}

impl Parser<'_> {
    pub(super) fn all(&mut self, commands: &mut Vec<Node>) -> Parsed<()> {
        self.list_into(commands)?;
        self.peek().map_or(Ok(()), |_| Err("it has a bracket or keyword that closes nothing"))
    }

    pub(super) fn list(&mut self) -> Parsed<Node> {
        let mut commands = Vec::new();
        self.list_into(&mut commands)?;
        Ok(Node::Sequence(commands))
    }

    fn list_into(&mut self, commands: &mut Vec<Node>) -> Parsed<()> {
        loop {
            self.skip_lines()?;
            if matches!(self.peek(), None | Some(')'))
                || self.ends_case_item()
                || in_list("then elif else fi do done esac }", &self.keyword())
            {
                return Ok(());
            }
            let chain = self.chain()?;
            self.skip_blanks();
            if self.eat("&") {
                commands.push(Node::Subshell(chain.into()));
                continue;
            }
            commands.push(chain);
            if !self.ends_case_item() && !self.eat(";") && self.peek() == Some('(') {
                return Err("it has a bracket in an unexpected place");
            }
        }
    }

    fn ends_case_item(&mut self) -> bool {
        self.sees(";;") || self.sees(";&")
    }

    fn chain(&mut self) -> Parsed<Node> {
        let mut links = vec![(false, self.pipeline()?)];
        loop {
            self.skip_blanks();
            let is_alternative = self.eat("||");
            if !is_alternative && !self.eat("&&") {
                return Ok(Node::Chain(links));
            }
            self.skip_lines()?;
            links.push((is_alternative, self.pipeline()?));
        }
    }

    fn pipeline(&mut self) -> Parsed<Node> {
        let mut is_negated = false;
        loop {
            if self.eat_keyword("!") {
                is_negated = true;
            } else if self.eat_keyword("time") {
                self.eat_keyword("-p");
                self.eat_keyword("--");
            } else {
                break;
            }
        }
        let start = self.at;
        let mut stages = vec![self.nested(Self::command)?];
        while !self.sees("||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines()?;
            stages.push(self.nested(Self::command)?);
        }
        let node = match stages.len() {
            1 => Node::Sequence(stages),
            _ => Node::Pipeline { stages, written: self.since(start).trim().to_owned(), span: self.span(start) },
        };
        Ok(if is_negated { Node::Branches(vec![node]) } else { node })
    }

    fn command(&mut self) -> Parsed<Node> {
        self.skip_blanks();
        let start = self.at;
        let keyword = self.keyword();
        let node = if self.eat("((") {
            Node::Words(vec![self.arithmetic_word(start)?])
        } else if self.eat("(") {
            let body = self.list()?;
            self.expect(")")?;
            Node::Subshell(body.into())
        } else if in_list("{ if while until for select case [[ function coproc", &keyword) {
            self.eat(&keyword);
            self.compound(&keyword, start)?
        } else {
            return self.simple();
        };
        let mut redirects = Vec::new();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
        }
        Ok(if redirects.is_empty() { node } else { Node::Redirected(node.into(), redirects) })
    }

    fn compound(&mut self, keyword: &str, start: usize) -> Parsed<Node> {
        match keyword {
            "{" => self.list_until("}"),
            "if" => self.branches(),
            "while" | "until" => {
                let round = vec![self.list_until("do")?, self.list_until("done")?];
                Ok(Node::Loop(Node::Branches(round).into()))
            }
            "for" => self.for_loop(start),
            "case" => self.case(),
            "[[" => self.test(start),
            "function" => {
                self.required_word()?;
                self.function(start)
            }
            _ => Err("it uses `select` or `coproc`"),
        }
    }

    fn list_until(&mut self, keyword: &str) -> Parsed<Node> {
        let list = self.list()?;
        self.eat_keyword(keyword).then_some(list).ok_or("a block is not closed")
    }

    fn branches(&mut self) -> Parsed<Node> {
        let condition = self.list_until("then")?;
        let mut branches = vec![condition, self.list()?];
        while self.eat_keyword("elif") {
            branches.extend([self.list_until("then")?, self.list()?]);
        }
        self.eat_keyword("else");
        branches.push(self.list_until("fi")?);
        Ok(Node::Branches(branches))
    }

    fn for_loop(&mut self, start: usize) -> Parsed<Node> {
        self.skip_blanks();
        if self.eat("((") {
            let header = Node::Words(vec![self.arithmetic_word(start)?]);
            return Ok(Node::Loop(Node::Sequence(vec![header, self.loop_body()?]).into()));
        }
        let name = self.keyword();
        if !is_name(&name) || !self.eat(&name) {
            return Err("a loop has no variable");
        }
        self.skip_lines()?;
        let mut values = Vec::new();
        if self.eat_keyword("in") {
            while let Some(word) = self.word()? {
                values.push(word);
            }
        } else {
            let expansion = Expansion::Variable("@".to_owned());
            values.push(Word { pieces: vec![Piece::Expansion { is_quoted: true, expansion }], span: self.span(start) });
        }
        let span = self.span(start);
        Ok(Node::For { name, values, body: self.loop_body()?.into(), span })
    }

    fn loop_body(&mut self) -> Parsed<Node> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        if self.eat_keyword("do") { self.list_until("done") } else { Err("a loop has no `do`") }
    }

    fn case(&mut self) -> Parsed<Node> {
        let mut branches = vec![Node::Words(vec![self.required_word()?])];
        self.skip_lines()?;
        if !self.eat_keyword("in") {
            return Err("a `case` has no `in`");
        }
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(Node::Branches(branches));
            }
            self.eat("(");
            let mut patterns = vec![self.required_word()?];
            self.skip_blanks();
            while self.eat("|") {
                patterns.push(self.required_word()?);
                self.skip_blanks();
            }
            self.expect(")")?;
            branches.extend([Node::Words(patterns), self.list()?]);
            let _ = self.eat(";;&") || self.eat(";;") || self.eat(";&");
        }
    }

    fn test(&mut self, start: usize) -> Parsed<Node> {
        let mut words = Vec::new();
        loop {
            while self.eat(" ") || self.eat("\t") {}
            if self.peek() == Some('#') {
                return Err("it has a `#` inside `[[ ]]`");
            } else if self.eat_keyword("]]") {
                return Ok(Node::Test(words, self.span(start)));
            } else if let Some(word) = self.word()? {
                words.push(word);
            } else if self.peek() == Some('\n') {
                self.skip_lines()?;
            } else if !self.next().is_some_and(|c| "&|()<>".contains(c)) {
                return Err("a `[[` is not closed");
            }
        }
    }

    /// What follows a function's name.
    fn function(&mut self, start: usize) -> Parsed<Node> {
        self.skip_blanks();
        if self.eat("(") {
            self.skip_blanks();
            self.expect(")")?;
        }
        let span = self.span(start);
        self.skip_lines()?;
        Ok(Node::Function(self.nested(Self::command)?.into(), span))
    }

    fn simple(&mut self) -> Parsed<Node> {
        let start = self.at;
        let mut end = self.at;
        let mut assignments = Vec::new();
        let mut words = Vec::new();
        let mut redirects = Vec::new();
        let mut written = Vec::new();
        loop {
            if let Some(redirect) = self.redirect()? {
                redirects.push(redirect);
                continue;
            }
            let word_start = self.at;
            let Some(mut word) = self.word()? else { break };
            if self.since(word_start).ends_with('=') && self.eat("(") {
                self.array(&mut word)?;
            }
            written.push(self.since(word_start));
            end = self.at;
            match if words.is_empty() { assigned_name(&mut word)? } else { None } {
                Some(name) => assignments.push((name, word)),
                None => words.push(word),
            }
        }
        if written.is_empty() && redirects.is_empty() {
            return Err("an operator has no command beside it");
        }
        if written.len() == 1 && words.len() == 1 && self.peek() == Some('(') {
            return self.function(start);
        }
        let span = self.fixed_span.unwrap_or((start, end));
        Ok(Node::Simple(Simple { assignments, words, redirects, written: written.join(" "), span }))
    }

    fn array(&mut self, word: &mut Word) -> Parsed<()> {
        let mut operand = Vec::new();
        loop {
            self.skip_lines()?;
            let Some(item) = self.word()? else { break };
            operand.extend(item.pieces);
        }
        let expansion = Expansion::Altered { name: String::new(), operand, is_plain: false };
        word.pieces.push(Piece::Expansion { is_quoted: true, expansion });
        self.expect(")")
    }

    fn redirect(&mut self) -> Parsed<Option<Redirect>> {
        use RedirectKind::{Duplicate, Read, Text, Write};
        const OPERATORS: [(&str, RedirectKind); 12] = [
            ("<<<", Text),
            ("<<-", Text),
            ("<<", Text),
            ("<>", Write),
            ("<&", Duplicate),
            ("<", Read),
            (">>", Write),
            (">|", Write),
            (">&", Duplicate),
            (">", Write),
            ("&>>", Write),
            ("&>", Write),
        ];
        self.skip_blanks();
        let start = self.at;
        let descriptor = self.keyword();
        let is_named = descriptor.strip_prefix('{').and_then(|it| it.strip_suffix('}')).is_some_and(is_name);
        if is_named || descriptor.chars().all(|c| c.is_ascii_digit()) {
            self.eat(&descriptor);
        }
        let is_word = self.sees("<(") || self.sees(">(") || (self.at > start && self.sees("&"));
        let Some((operator, kind)) = OPERATORS.into_iter().find(|(operator, _)| !is_word && self.eat(operator)) else {
            self.at = start;
            return Ok(None);
        };
        if is_named {
            return Err("it opens a descriptor by name");
        }
        self.skip_blanks();
        // `>&-x` closes the descriptor and passes `x` on as an argument.
        let target = if kind == Duplicate && self.eat("-") { Word::default() } else { self.required_word()? };
        let word = Rc::new(OnceCell::new());
        if matches!(operator, "<<" | "<<-") {
            self.pending_documents.push(HereDocument::new(&target, operator == "<<-", word.clone())?);
        } else {
            word.get_or_init(|| target);
        }
        Ok(Some(Redirect { kind, word, span: self.span(start) }))
    }
}

/// If the word is `name=value`, leaves the value in it and returns the name. `name+=` and `name[i]=` get no known value.
fn assigned_name(word: &mut Word) -> Parsed<Option<String>> {
    let Some(Piece::Bare(text)) = word.pieces.first() else { return Ok(None) };
    let (name, rest) = text.split_at(name_length(text));
    let name = name.to_owned();
    let rest = rest.to_owned();
    if name.is_empty() || !(rest.starts_with(['=', '[']) || rest.starts_with("+=")) {
        return Ok(None);
    }
    if let Some(value) = rest.strip_prefix('=') {
        word.pieces[0] = Piece::Bare(value.to_owned());
        return Ok(Some(name));
    }
    let assigns = |piece: &Piece| matches!(piece, Piece::Bare(text) if text.contains("]=") || text.contains("+="));
    if !word.pieces.iter().any(assigns) {
        return Err("a command's name has a `[` in it");
    }
    let operand = std::mem::take(&mut word.pieces);
    let expansion = Expansion::Altered { name: name.clone(), operand, is_plain: rest.starts_with('+') };
    word.pieces = vec![Piece::Expansion { is_quoted: true, expansion }];
    Ok(Some(name))
}
