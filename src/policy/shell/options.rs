//! Telling a program's options from its operands, as getopt does.

/// Lists of options are written as in a manual: `"-o --output"`.
#[derive(Default)]
pub struct Options<'a> {
    /// One for each letter of a cluster, with any value.
    pub given: Vec<(String, Option<&'a str>)>,
    pub operands: Vec<&'a str>,
}

impl<'a> Options<'a> {
    /// Options may stand anywhere. Those in `valued` take a value.
    pub fn of(arguments: &'a [String], valued: &str) -> Self {
        let mut options = Self::default();
        let mut rest = arguments;
        loop {
            let ended = options.take_leading(&mut rest, valued);
            let (operands, later) = rest.split_at(if ended { rest.len() } else { rest.len().min(1) });
            options.operands.extend(operands.iter().map(String::as_str));
            if later.is_empty() {
                return options;
            }
            rest = later;
        }
    }

    /// The options before the first operand, and everything from there on.
    pub fn leading(arguments: &'a [String], valued: &str) -> (Self, &'a [String]) {
        let mut options = Self::default();
        let mut rest = arguments;
        options.take_leading(&mut rest, valued);
        (options, rest)
    }

    /// Returns whether `--` ended them.
    fn take_leading(&mut self, rest: &mut &'a [String], valued: &str) -> bool {
        while let Some(word) = rest.first().filter(|word| word.starts_with('-') && *word != "-") {
            rest.split_off_first();
            if word == "--" {
                return true;
            }
            if word.starts_with("--") {
                let (name, value) = word.split_once('=').map_or((word.as_str(), None), |(name, it)| (name, Some(it)));
                let value =
                    value.or_else(|| lists(valued, name).then(|| rest.split_off_first()).flatten().map(|it| &**it));
                self.given.push((name.to_owned(), value));
                continue;
            }
            for (at, letter) in word.char_indices().skip(1) {
                let name = format!("-{letter}");
                if lists(valued, &name) {
                    let attached = word.get(at + letter.len_utf8()..).filter(|value| !value.is_empty());
                    self.given.push((name, attached.or_else(|| rest.split_off_first().map(String::as_str))));
                    break;
                }
                self.given.push((name, None));
            }
        }
        false
    }

    pub fn has(&self, list: &str) -> bool {
        self.given.iter().any(|(name, _)| lists(list, name))
    }

    /// Whether every option is in the list, spelt in full.
    pub fn are_all(&self, list: &str) -> bool {
        self.given.iter().all(|(name, _)| super::in_list(list, name))
    }

    pub fn values(&self, list: &str) -> Vec<&'a str> {
        self.given.iter().filter(|(name, _)| lists(list, name)).filter_map(|(_, value)| *value).collect()
    }

    pub fn values_but(&self, list: &str) -> Vec<&'a str> {
        self.given.iter().filter(|(name, _)| !lists(list, name)).filter_map(|(_, value)| *value).collect()
    }
}

/// A long option may be cut short.
fn lists(list: &str, given: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == given || (given.len() > 2 && listed.starts_with(given)))
}
