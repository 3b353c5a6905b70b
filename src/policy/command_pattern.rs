//! The inside of `Bash(…)`.
//!
//! Allow rules match narrowly: they must match whatever unknown text expands to. Deny and ask rules match widely: `git
//! push --force *` also matches `git -C . push origin -f`.

use std::collections::BTreeSet;

use super::shell::{Run, UNKNOWN, base_name};

#[derive(Clone)]
pub struct CommandPattern {
    /// Without a final ` *` or `:*`.
    stem: String,
    takes_more: bool,
    /// The stem alone, and with further arguments if it takes them.
    forms: Vec<Wildcard>,
    /// For a deny or ask rule, its variants from `normalize`.
    variants: Vec<CommandPattern>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on text that is only known when the command runs.
    Maybe,
    Yes,
}

impl CommandPattern {
    pub fn new(written: &str) -> Result<Self, &'static str> {
        let shortened = written.strip_suffix(":*").or_else(|| written.strip_suffix(" *"));
        let stem = shortened.unwrap_or(written).trim();
        let stem = if stem.contains(['"', '\'', '\n']) { stem.to_owned() } else { one_space(stem) };
        if stem.is_empty() {
            return Err("name a command before the `*`, or write Bash for every command");
        }
        let mut forms = vec![Wildcard::new(&stem)];
        forms.extend(shortened.map(|_| Wildcard::new(&format!("{stem} *"))));
        // In `npm run test:*` the colon may also belong to the script's name.
        if written.ends_with(":*") && stem.contains(' ') {
            forms.push(Wildcard::new(written));
        }
        Ok(Self { stem, takes_more: shortened.is_some(), forms, variants: Vec::new() })
    }

    pub fn with_variants(self, variants: &[String]) -> Self {
        Self { variants: variants.iter().flat_map(|variant| Self::new(variant)).collect(), ..self }
    }

    pub fn is_exact(&self) -> bool {
        self.forms.iter().all(Wildcard::is_exact)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.forms.iter().any(|form| form.matches(text))
    }

    pub fn allows(&self, run: &Run) -> bool {
        let first = run.words.first().map(String::as_str);
        let command_line = |program: &str| {
            let words = run.environment.iter().map(String::as_str).chain([program]);
            // A space inside an argument is not the space between two.
            let words = words.chain(run.arguments().iter().map(String::as_str)).map(|word| word.replace(' ', "\u{1}"));
            words.collect::<Vec<_>>().join(" ")
        };
        // `timeout *` does not allow all that `timeout` can start, but `timeout 9 make *` allows `make`.
        let names_it = !run.is_wrapped || self.stem.split(' ').skip(1).any(|word| base_name(word) == run.program());
        first
            .into_iter()
            .chain(run.is_standard().then(|| run.program()))
            .any(|program| self.matches(&command_line(program)))
            || (names_it && self.matches(&run.written))
    }

    /// `program` is the run's own name, or that of the file it links to.
    pub fn restricts(&self, run: &Run, program: &str) -> Match {
        let variants = self.variants.iter().map(|variant| variant.restricts_as_written(run, program));
        variants.fold(self.restricts_as_written(run, program), Match::max)
    }

    fn restricts_as_written(&self, run: &Run, program: &str) -> Match {
        let words = || [program].into_iter().chain(run.arguments().iter().map(String::as_str));
        let spellings = [words().collect::<Vec<_>>().join(" "), run.words.join(" ")];
        let is_written = !run.is_wrapped && self.matches(&run.written);
        if is_written || spellings.iter().any(|text| self.matches(text)) || self.is_rearranged(program, run.arguments())
        {
            Match::Yes
        } else if spellings[0].contains(UNKNOWN) && self.forms.iter().any(|form| form.may_match(&spellings[0])) {
            Match::Maybe
        } else {
            Match::No
        }
    }

    /// Whether it is a description of several commands, such as `curl * | sh`, that fits this text.
    pub fn restricts_whole(&self, text: &str) -> bool {
        let spaced = |text: &str| one_space(&text.replace('|', " | ").replace('>', " > "));
        let is_compound = self.stem.contains(['|', '&', ';', '>', '<', '`']) || self.stem.contains("$(");
        is_compound && (self.matches(text) || Self::new(&spaced(&self.stem)).is_ok_and(|it| it.matches(&spaced(text))))
            || self.variants.iter().any(|variant| variant.restricts_whole(text))
    }

    /// The same program, operands and options, in whichever order and spelling.
    fn is_rearranged(&self, program: &str, arguments: &[String]) -> bool {
        let mut words = self.stem.split(' ').map(|word| word.trim_matches(['"', '\'']));
        if words.next().map(base_name) != Some(program) {
            return false;
        }
        let wanted = ParsedArguments::of(words);
        let given = ParsedArguments::of(arguments.iter().map(String::as_str));
        let mut operands = given.operands.iter();
        // What follows an option may be its value, as in `git -C . push`.
        let has_operands = wanted.operands.iter().all(|(pattern, _)| {
            let fits = |operand: &str| Wildcard::new(pattern).matches(operand);
            operands.find(|(operand, may_be_value)| fits(operand) || !may_be_value).is_some_and(|it| fits(it.0))
        });
        let is_open = self.takes_more || self.stem.ends_with('*');
        let has_option = |wanted: &String| given.options.iter().any(|given| Wildcard::new(wanted).matches(given));
        has_operands
            && wanted.options.iter().all(has_option)
            && (is_open || (operands.next().is_none() && wanted.options == given.options))
    }
}

struct ParsedArguments<'a> {
    options: BTreeSet<String>,
    /// Each with whether it follows an option.
    operands: Vec<(&'a str, bool)>,
}

impl<'a> ParsedArguments<'a> {
    fn of(words: impl Iterator<Item = &'a str>) -> Self {
        let mut options = BTreeSet::new();
        let mut operands = Vec::new();
        let mut follows_option = false;
        for word in words {
            let is_option = word.len() > 1 && word.starts_with(['-', '+']);
            match word {
                "--" => {}
                "--force" => options.extend(["f".to_owned()]),
                "--recursive" => options.extend(["r".to_owned()]),
                _ if !is_option => operands.push((word, follows_option)),
                _ if word.starts_with("--") || word.starts_with('+') => {
                    options.extend([word.split('=').next().unwrap_or(word).to_owned()]);
                }
                _ => options.extend(
                    word.chars().skip(1).filter(|c| *c != '*').map(|c| if c == 'R' { 'r' } else { c }.to_string()),
                ),
            }
            follows_option = is_option && !word.contains('=');
        }
        Self { options, operands }
    }
}

fn one_space(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Text in which `*` stands for anything, and `\*` for a star.
#[derive(Clone)]
pub struct Wildcard {
    /// The text between the stars.
    literals: Vec<String>,
}

impl Wildcard {
    pub fn new(written: &str) -> Self {
        Self { literals: written.replace("\\*", "\u{2}").split('*').map(|it| it.replace('\u{2}', "*")).collect() }
    }

    fn is_exact(&self) -> bool {
        self.literals.len() == 1
    }

    /// An [`UNKNOWN`] in the text matches only a star.
    pub fn matches(&self, text: &str) -> bool {
        match self.literals.as_slice() {
            [first, middle @ .., last] => {
                let inner = text.strip_prefix(first.as_str()).and_then(|rest| rest.strip_suffix(last.as_str()));
                let skip = |rest, literal: &String| Some(str::split_once(rest, literal.as_str())?.1);
                inner.and_then(|inner| middle.iter().try_fold(inner, skip)).is_some()
            }
            only => only == [text],
        }
    }

    /// Whether the text can match for some value of its unknown parts. Only its known start and end are compared.
    fn may_match(&self, text: &str) -> bool {
        let start = text.split(UNKNOWN).next().unwrap_or(text);
        let end = text.rsplit(UNKNOWN).next().unwrap_or(text);
        let (Some(first), Some(last)) = (self.literals.first(), self.literals.last()) else { return false };
        // An unknown word that expands to nothing also removes a space.
        let (start, end) = if self.is_exact() { (start.trim_end(), end.trim_start()) } else { (start, end) };
        (first.starts_with(start) || (!self.is_exact() && start.starts_with(first.as_str())))
            && (last.ends_with(end) || (!self.is_exact() && end.ends_with(last.as_str())))
    }
}
