//! What common programs do with their arguments.

use super::options::Options;
use super::{Run, UNKNOWN, git, in_list};

/// Their arguments are only text.
const INERT: &str = ": basename dirname echo exit expr false id nproc pwd return seq shift sleep tr true type uname \
    uptime which whoami yes";

/// Each of these prints its version and does nothing else when that is all it is asked.
const VERSIONED: &str = "bash cc clang cmake g++ gcc git java make node perl python python3 ruby";

/// A program that only reads, unless it is given one of the `unsafe_options`.
struct Reader {
    names: &'static str,
    /// Options whose value is not a file.
    text_options: &'static str,
    file_options: &'static str,
    /// They write, run something, follow links, or take the names of files from a file.
    unsafe_options: &'static str,
}

const fn reader(names: &'static str, text: &'static str, file: &'static str, unsafe_options: &'static str) -> Reader {
    Reader { names, text_options: text, file_options: file, unsafe_options }
}

const READERS: [Reader; 16] = [
    reader("cat cmp comm fold nl od rev tac wc base64 expand", "", "", "--files0-from -o --output"),
    reader("cksum md5sum sha1sum sha256sum sha512sum shasum", "", "", "-c --check"),
    reader("head tail", "-n -c --lines --bytes", "", ""),
    reader("cut paste", "-d", "", ""),
    reader("column", "-s", "", ""),
    reader("hexdump strings", "", "", "-f"),
    reader("file", "", "", "-C -f -m -M -z -Z --compile --files-from --magic-file --uncompress"),
    reader("sort", "-t -k", "", "-o -T --output --compress-program --files0-from --temporary-directory"),
    reader("uniq", "-f -s -w", "", ""),
    reader("diff", "-I -x", "", "-l --paginate"),
    reader(
        "grep egrep fgrep",
        "-e -m -A -B -C -d --regexp --include --exclude --exclude-dir",
        "-f --file",
        "-R -S --dereference-recursive",
    ),
    reader(
        "rg",
        "-e -m -A -B -C -g -t -T -r --regexp --glob --iglob --type",
        "-f --file",
        "-L -z --follow --pre --hostname-bin --search-zip",
    ),
    reader("sed", "-e --expression", "-f --file", "-i -I -f -l --in-place --file"),
    reader("awk gawk mawk", "-F -v", "-f", ""),
    reader("jq", "", "", "-f -L --from-file --library-path"),
    reader(LISTERS, "", "", "-L --dereference --files0-from"),
];

const KEYCHAIN_READS: &str = "dump-keychain export find-generic-password find-internet-password";

/// They show names and sizes, but no content.
const LISTERS: &str = "df du ls readlink realpath stat";

/// Paths are as written in the arguments.
#[derive(Default)]
pub struct Usage<'a> {
    /// It changes nothing, and looks at nothing but `reads`, `lists` and the folders of `search`.
    pub is_read_only: bool,
    /// It is a git subcommand that only reads, although its options or arguments may do more.
    pub is_git_query: bool,
    /// The folder that it moves to first.
    pub within: Option<&'a str>,
    /// What it may take content from. For a program that we do not know, every argument.
    pub reads: Vec<&'a str>,
    pub lists: Vec<&'a str>,
    pub search: Option<Search<'a>>,
    pub writes: Vec<&'a str>,
    /// Sources and a destination, which may be a folder.
    pub copies: Option<(Vec<&'a str>, &'a str)>,
    pub deletion: Option<Deletion<'a>>,
    /// Completes "This part …".
    pub risk: Option<&'static str>,
}

/// Reading everything in some folders.
pub struct Search<'a> {
    pub folders: Vec<&'a str>,
    pub skips_ignored: bool,
    pub skips_hidden: bool,
    /// If not empty, the patterns of the only names that it reads.
    pub only: Vec<&'a str>,
}

pub struct Deletion<'a> {
    pub targets: Vec<&'a str>,
    pub is_recursive: bool,
    /// Only some of what lies below the targets goes.
    pub is_selective: bool,
}

impl<'a> Usage<'a> {
    pub fn of(run: &'a Run) -> Self {
        let program = run.program();
        let arguments = run.arguments();
        let inert = |is_read_only: bool| Self { is_read_only, ..Self::default() };
        let is_known = !arguments.iter().any(|word| word.contains(UNKNOWN));
        let mut usage = match program {
            _ if in_list(INERT, program) => inert(true),
            _ if in_list(VERSIONED, program) && arguments == ["--version"] => inert(true),
            "printf" => inert(printf_only_prints(arguments)),
            "wait" => inert(is_known && !arguments.iter().any(|word| word.starts_with('-'))),
            "test" | "[" => inert(is_known && !arguments.iter().any(|word| word == "-v")),
            "hostname" => inert(arguments.is_empty()),
            "arch" if arguments.is_empty() => inert(true),
            "date" => {
                let options = Options::of(arguments, "-d --date");
                let only_shows = options.are_all("-u -d -I -R --utc --date --iso-8601");
                Self {
                    is_read_only: is_known && only_shows && options.operands.iter().all(|it| it.starts_with('+')),
                    ..Self::unknown(arguments)
                }
            }
            "tree" => {
                let options = Options::of(arguments, "-L -I -P");
                let is_read_only = is_known && options.are_all("-L -I -P -a -d -f -F -h -i -s --dirsfirst --gitignore");
                Self { is_read_only, lists: or_here(options.operands), ..Self::default() }
            }
            "find" => find(arguments, is_known),
            "git" => git::usage(arguments, is_known),
            _ => match READERS.iter().find(|reader| in_list(reader.names, program)) {
                Some(reader) => reader.usage(program, arguments, is_known),
                None => writer(program, arguments),
            },
        };
        usage.is_read_only &= run.is_standard() && run.environment.is_empty();
        if !run.is_standard() {
            usage.reads.extend(run.words.iter().map(String::as_str));
        }
        usage.reads.extend(run.environment.iter().filter_map(|pair| Some(pair.split_once('=')?.1)));
        usage.reads.retain(|word| !is_stream(word));
        usage.writes.retain(|word| !is_stream(word));
        usage
    }

    /// Also finds the file in `--config=FILE`, `-fFILE`, `@FILE` and `HEAD:FILE`.
    pub(super) fn unknown(arguments: &'a [String]) -> Self {
        let excludes = |word: &str| word.starts_with("--exclude") || word.starts_with("--ignore");
        let mut reads = Vec::new();
        for (at, word) in arguments.iter().enumerate() {
            let is_excluded = at > 0 && excludes(&arguments[at - 1]) && !arguments[at - 1].contains('=');
            if excludes(word) || is_excluded || word.contains(":!") || word.len() > 4096 {
                continue;
            }
            reads.push(word.as_str());
            reads.extend(
                [word.split_once('='), word.split_once('@'), word.rsplit_once(':')]
                    .into_iter()
                    .flatten()
                    .map(|it| it.1),
            );
            reads.extend(word.get(2..).filter(|_| word.starts_with('-') && !word.starts_with("--")));
        }
        reads.retain(|word| !word.is_empty());
        Self { reads, ..Self::default() }
    }
}

impl Reader {
    fn usage<'a>(&self, program: &str, arguments: &'a [String], is_known: bool) -> Usage<'a> {
        let options = Options::of(arguments, &format!("{} {}", self.text_options, self.file_options));
        let mut files = options.operands.clone();
        let mut scripts = options.values("-e --regexp --expression");
        let takes_script = in_list("grep egrep fgrep rg sed awk gawk mawk jq", program);
        let is_listing =
            in_list(LISTERS, program) || (program == "rg" && options.given.iter().any(|it| it.0 == "--files"));
        if takes_script && !is_listing && scripts.is_empty() && !options.has("-f --file") && !files.is_empty() {
            scripts.push(files.remove(0));
        }
        let is_harmless = match program {
            "uniq" => files.len() < 2,
            "sed" => scripts.iter().all(|script| sed_only_prints(script)),
            "awk" | "gawk" | "mawk" => options.are_all("-F -v") && scripts.iter().all(|script| awk_only_prints(script)),
            "jq" => {
                !arguments.iter().any(|word| ["env", "ENV", "import", "include"].iter().any(|it| word.contains(it)))
            }
            "strings" => !files.iter().any(|file| file.starts_with('@')),
            _ => true,
        };
        // A path attached to an option that we take for a switch would go unseen.
        let is_read_only = is_known && is_harmless && !options.has(self.unsafe_options) && !options.has("-/ -.");
        let mut usage = Usage { is_read_only, ..Usage::default() };
        if is_listing {
            usage.lists = or_here(files);
            return usage;
        }
        let is_recursive = options.has("-r -R --recursive --dereference-recursive --directories -d");
        if program == "rg" || program == "diff" || (program.ends_with("grep") && is_recursive) {
            let is_filtered = program == "rg" && !options.has("-u --unrestricted -g --glob --iglob");
            usage.search = Some(Search {
                folders: or_here(files.clone()).into_iter().filter(|word| !is_stream(word)).collect(),
                skips_ignored: is_filtered && !options.given.iter().any(|it| it.0.starts_with("--no-ignore")),
                skips_hidden: is_filtered && !options.has("--hidden -. -t --type"),
                only: options.values("--include -g --glob"),
            });
        }
        usage.writes = match program {
            "sed" if options.has("-i -I --in-place") => files.clone(),
            "uniq" => files.iter().skip(1).copied().collect(),
            "sort" => Options::of(arguments, "-t -k -o --output").values("-o --output"),
            _ => Vec::new(),
        };
        usage.reads = [files, options.values_but(self.text_options)].concat();
        usage
    }
}

fn writer<'a>(program: &str, arguments: &'a [String]) -> Usage<'a> {
    let mut usage = Usage::unknown(arguments);
    let options =
        Options::of(arguments, if in_list("cp mv ln install", program) { "-t --target-directory" } else { "" });
    match program {
        "rm" | "rmdir" | "unlink" | "shred" => {
            let is_recursive = options.has("-r -R --recursive");
            usage.deletion = Some(Deletion { targets: options.operands, is_recursive, is_selective: false });
        }
        "cp" | "mv" | "ln" | "install" | "rsync" => {
            let mut sources = options.operands.clone();
            let destination = options.values("-t --target-directory").pop().or_else(|| sources.pop());
            // What is moved is gone from its place, and a link is a way to write to its target.
            if in_list("mv ln", program) {
                usage.writes = sources.clone();
            }
            if program == "rsync" && options.given.iter().any(|it| it.0.starts_with("--del")) {
                let targets = destination.into_iter().collect();
                usage.deletion = Some(Deletion { targets, is_recursive: true, is_selective: true });
            }
            usage.copies = destination.map(|destination| (sources, destination));
        }
        "tee" | "touch" | "mkdir" | "truncate" | "chmod" | "chown" | "chgrp" => usage.writes = options.operands,
        "perl" if options.has("-i") => usage.writes = Options::of(arguments, "-e -E").operands,
        "curl" => usage.writes = Options::of(arguments, "-o --output").values("-o --output"),
        "wget" => usage.writes = Options::of(arguments, "-O --output-document").values("-O --output-document"),
        "dd" => usage.writes = arguments.iter().filter_map(|word| word.strip_prefix("of=")).collect(),
        "sudo" | "doas" | "su" | "pkexec" | "runuser" => usage.risk = Some("runs with another user's rights"),
        "security" if options.has("-i") || options.operands.first().is_some_and(|it| in_list(KEYCHAIN_READS, it)) => {
            usage.risk = Some("reads secrets from the keychain");
        }
        "diskutil" if options.operands.iter().take(2).any(|verb| is_erasing(verb)) => {
            usage.risk = Some("erases a disk")
        }
        _ if program.starts_with("mkfs") || program == "wipefs" => usage.risk = Some("erases a disk"),
        _ => {}
    }
    usage
}

fn is_erasing(verb: &str) -> bool {
    let verb = verb.to_ascii_lowercase();
    ["erase", "delete", "zero", "random", "reformat", "partition"].iter().any(|sign| verb.contains(sign))
}

fn find(arguments: &[String], is_known: bool) -> Usage<'_> {
    let has = |list: &str| arguments.iter().any(|word| in_list(list, word));
    let outputs = "-fprint -fprint0 -fprintf -fls";
    let starts = find_starts(arguments);
    let is_selective = has("-name -iname -path -ipath -regex -empty -newer -mtime -mmin -size");
    Usage {
        // What `-exec` runs is a part of its own.
        is_read_only: is_known && !has(outputs) && !has("-delete -L -follow -files0-from"),
        writes: arguments.windows(2).filter(|pair| in_list(outputs, &pair[0])).map(|pair| pair[1].as_str()).collect(),
        deletion: has("-delete").then(|| Deletion { targets: starts.clone(), is_recursive: true, is_selective }),
        lists: starts,
        ..Usage::default()
    }
}

pub(super) fn find_starts(arguments: &[String]) -> Vec<&str> {
    // BSD's `find` has more of them than GNU's, and takes several in one word.
    let is_switches = |word: &str| word.strip_prefix('-').is_some_and(|it| it.chars().all(|c| "EHLPXdfsx".contains(c)));
    let words = arguments.iter().map(String::as_str);
    let words = words.skip_while(|word| in_list("-D --", word) || word.starts_with("-O") || is_switches(word));
    or_here(words.take_while(|word| !word.starts_with('-') && !in_list("( !", word)).collect())
}

pub(super) fn or_here(paths: Vec<&str>) -> Vec<&str> {
    if paths.is_empty() { vec!["."] } else { paths }
}

/// Paths that are no files.
pub(super) fn is_stream(word: &str) -> bool {
    in_list("/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/zero /dev/urandom /dev/random /dev/fd/63", word)
        || in_list("/dev/fd/1 /dev/fd/2", word)
}

pub fn is_interpreter(program: &str) -> bool {
    in_list(
        "python node deno bun ruby perl php lua",
        program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'),
    )
}

/// Addresses, printing, deleting and plain substitution. `w`, `r` and `e` are not among them.
fn sed_only_prints(script: &str) -> bool {
    let mut chars = script.chars();
    while let Some(c) = chars.next() {
        let is_harmless = match c {
            '/' => skip_delimited(&mut chars, '/', true),
            's' => chars
                .next()
                .filter(|end| "/|#,@".contains(*end))
                .is_some_and(|end| skip_delimited(&mut chars, end, true) && skip_delimited(&mut chars, end, false)),
            _ => c.is_ascii_digit() || " \n;,$!{}+~=pdqgnNI".contains(c),
        };
        if !is_harmless {
            return false;
        }
    }
    true
}

/// Fails if the end falls inside brackets, where sed would read on.
fn skip_delimited(chars: &mut std::str::Chars, end: char, is_pattern: bool) -> bool {
    let mut open = 0_usize;
    while let Some(c) = chars.next() {
        match c {
            '\\' if open == 0 => drop(chars.next()),
            '[' if is_pattern && chars.as_str().trim_start_matches('^').starts_with(']') => return false,
            '[' if is_pattern => open += 1,
            ']' => open = open.saturating_sub(1),
            _ if c == end => return open == 0,
            _ => {}
        }
    }
    false
}

/// `-v` and `%n` assign to a variable.
fn printf_only_prints(arguments: &[String]) -> bool {
    let assigns =
        |conversion: &str| conversion.trim_start_matches(|c| "#'+- .*0123456789hjlLtz".contains(c)).starts_with('n');
    arguments.split_first().is_some_and(|(format, values)| {
        let may_assign = format.contains(UNKNOWN) || format.split('%').skip(1).any(assigns);
        !format.starts_with(['-', UNKNOWN]) && (values.is_empty() || !may_assign)
    })
}

fn awk_only_prints(script: &str) -> bool {
    let redirects = script.split_once("print").is_some_and(|(_, rest)| rest.contains('>'));
    let reaches_out =
        ["system", "getline", "ENVIRON", "ARGV", "SYMTAB", "@", "\\\n"].iter().any(|it| script.contains(it));
    !redirects && !reaches_out && !script.replace("||", "").contains('|')
}
