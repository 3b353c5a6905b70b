//! The house rules of `docs/architecture.md`, checked against the source.

use std::path::Path;

use regex::Regex;

use crate::support::assert_has;

/// Lowest first. A module may use those of lower layers only.
const LAYERS: [&[&str]; 7] = [
    &["protocol", "config", "sys"],
    &[
        "client",
        "gateway",
        "view",
        "provider",
        "session",
        "policy",
        "sandbox",
        "workspace",
        "memory",
        "skills",
        "hooks",
        "lsp",
        "mcp",
        "tasks",
        "team",
        "worktree",
    ],
    &["tools", "context"],
    &["agent"],
    &["host"],
    &["tui", "headless", "acp", "dashboard", "telemetry"],
    &["cli"],
];
const FRONT_ENDS: usize = 5;

/// All that a front end may use above layer 0.
const FOR_FRONT_ENDS: [&str; 2] = ["client", "view"];

/// Folders whose files use one another in one direction only.
const WITHOUT_CYCLES: [&str; 5] = ["agent", "agent/calls", "agent/model", "config", "host/agents"];

/// The most methods that one type may have, over all its `impl` blocks.
const MAX_METHODS: usize = 32;

/// What only one file may do: a pattern, that file, and the rule.
const IN_ONE_FILE: [(&str, &str, &str); 3] = [
    (r"\breview\.apply\(", "agent/calls/edit_review.rs", "every write takes a permit"),
    (r"\baction\.run\(", "agent/calls/runner.rs", "every call takes one path"),
    (r"Record::Rewound \{ \w+ \} =", "protocol/timeline.rs", "only Timeline works out a rewind"),
];

/// What only some modules may do: a pattern, those modules, and the rule.
const RESERVED: [(&str, &[&str], &str); 7] = [
    (r"\b(ratatui|crossterm|tui_textarea)::", &["tui"], "only tui draws"),
    (r"\b(syntect|two_face)::", &["view"], "only view highlights"),
    (r"\be?print(ln)?!", &["cli", "headless"], "only cli and headless print"),
    (r"\bio::std(out|err)\b", &["cli", "headless", "tui", "acp", "sandbox"], "only front ends hold standard output"),
    (r"\b(set_current_dir|set_var|remove_var)\(", &[], "nothing changes the process's directory or environment"),
    (r"\benv::(current_dir|vars?(_os)?)\b", &["cli", "sys"], "the directory and environment are passed in"),
    (r"\bunsafe\b", &["sys", "sandbox"], "unsafe code lives in sys and sandbox"),
];

/// Each trait with several implementations, or that reaches upward, and the module that declares it.
const SEAMS: [(&str, &str); 5] =
    [("Provider", "provider"), ("Tool", "tools"), ("Runner", "sandbox"), ("Store", "memory"), ("Team", "tools")];

#[test]
fn the_source_keeps_the_rules() {
    let sources = sources();
    assert!(sources.len() > 20, "the source was not found");
    let rules = Rules::new();
    let faults: Vec<_> = sources.iter().flat_map(|(path, source)| rules.faults(path, source)).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// Each file's path in `src`, and its source.
fn sources() -> Vec<(String, String)> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = ignore::Walk::new(&source).flatten().map(ignore::DirEntry::into_path);
    let files = files.filter(|path| path.extension().is_some_and(|ending| ending == "rs"));
    let read = |path: std::path::PathBuf| {
        (path.strip_prefix(&source).unwrap().to_str().unwrap().to_owned(), std::fs::read_to_string(path).unwrap())
    };
    files.map(read).collect()
}

#[test]
fn the_gateway_uses_nothing_of_the_agent() {
    let files: Vec<_> = sources().into_iter().filter(|(path, _)| path.starts_with("gateway/")).collect();
    assert!(!files.is_empty());
    files.iter().for_each(|(_, source)| crate::support::assert_lacks(source, &["crate::", "super::super", "fs::"]));
}

#[test]
fn no_files_use_one_another_in_a_circle() {
    let sources = sources();
    let import = Regex::new(r"(?s)\buse super::([^;]*);").unwrap();
    for folder in WITHOUT_CYCLES {
        let file = |(path, source): &(String, String)| {
            let name = path.strip_prefix(folder)?.strip_prefix('/')?.strip_suffix(".rs")?;
            let code = source.split("#[cfg(test)]").next()?;
            let used: String = import.captures_iter(code).map(|found| found[1].to_owned() + " ").collect();
            (!name.contains('/') && name != "mod" && name != "tests").then(|| (name.to_owned(), used))
        };
        let mut left: Vec<_> = sources.iter().filter_map(file).collect();
        assert!(left.len() > 2, "{folder} was not found");
        let uses =
            |used: &str, name: &str| used.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
        while let Some(leaf) = left.iter().position(|(_, used)| !left.iter().any(|(name, _)| uses(used, name))) {
            left.remove(leaf);
        }
        let names: Vec<_> = left.iter().map(|(name, _)| name).collect();
        assert!(names.is_empty(), "in {folder}, these are in a circle or use one: {names:?}");
    }
}

#[test]
fn no_type_of_the_agent_or_the_host_grows_large() {
    let block = Regex::new(r"(?ms)^impl (\w+) \{$(.*?)^\}$").unwrap();
    let method = Regex::new(r"(?m)^    (pub(\(\w+\))? )?(async )?fn ").unwrap();
    let mut methods = std::collections::HashMap::<String, usize>::new();
    for (_, source) in sources().iter().filter(|(path, _)| path.starts_with("agent/") || path.starts_with("host/")) {
        for found in block.captures_iter(source) {
            *methods.entry(found[1].to_owned()).or_default() += method.find_iter(&found[2]).count();
        }
    }
    assert!(methods["Agent"] > 10, "no methods were found");
    methods.retain(|_, count| *count > MAX_METHODS);
    assert!(methods.is_empty(), "split these: {methods:?}");
}

#[test]
fn each_rule_can_fail() {
    let cases = [
        ("sys/a.rs", "use crate::agent::Agent;", "sys may not use agent"),
        ("policy/a.rs", "fn f() { crate::sandbox::run() }", "policy may not use sandbox"),
        ("policy/a.rs", "use crate::{sys::{a, b}, tools::Tool};", "policy may not use tools"),
        ("policy/mod.rs", "use super::hooks;", "policy may not use hooks"),
        ("policy/a/b.rs", "mod c { use super::super::super::super::{sys, host}; }", "policy may not use host"),
        ("policy/a.rs", "const A: char = '\"'; use crate::mcp; const B: &str = \"\";", "policy may not use mcp"),
        ("protocol/a.rs", "use crate::config::Config;", "protocol may not use config"),
        ("tools/a.rs", "use crate::*;", "tools may not use *"),
        ("tui/a.rs", "use crate::workspace::diff;", "tui may not use workspace"),
        ("tui/a.rs", "use crate::host::Server;", "tui may not use host::Server"),
        ("host/a.rs", "fn f() { review.apply(a) }", "takes a permit"),
        ("agent/a.rs", "fn f() { action.run(a) }", "one path"),
        ("tui/a.rs", "fn f() { match a { Record::Rewound { turn } => {} } }", "only Timeline"),
        ("session/a.rs", "const A: &str = \"ExitPlanMode\";", "names the tool"),
        ("host/a.rs", "pub trait Runner {}", "Runner belongs to sandbox"),
        ("agent/a.rs", "use ratatui::Frame;", "only tui draws"),
        ("agent/a.rs", "fn f() { eprintln!() }", "only cli and headless print"),
        ("agent/a.rs", "fn f() { std::io::stdout() }", "standard output"),
        ("cli/a.rs", "fn f() { std::env::set_current_dir(a) }", "nothing changes"),
        ("mcp/a.rs", "fn f() { std::env::var(a) }", "passed in"),
        ("mcp/a.rs", "fn f() { unsafe { g() } }", "unsafe code"),
        ("extras/a.rs", "", "has no layer"),
        ("lib.rs", "pub mod tools;", "exports only run"),
    ];
    let rules = Rules::new();
    for (path, source, fault) in cases {
        assert_has(&rules.faults(path, source).concat(), &[fault]);
    }
    let innocent = "// crate::cli\nconst A: &str = r#\"\" crate::cli println!\"#; mod b { use super::super::cli; }
        #[cfg(test)] mod tests { use crate::agent; }";
    assert_eq!(rules.faults("policy/a.rs", innocent), [""; 0]);
}

struct Rules {
    /// Comments, strings and characters.
    not_code: Regex,
    token: Regex,
    declared_trait: Regex,
    reserved: Vec<Regex>,
    in_one_file: Vec<Regex>,
    tool_name: Regex,
}

impl Rules {
    fn new() -> Self {
        let raw_strings = r###"\bb?r##".*?"##|\bb?r#".*?"#|\bb?r"[^"]*""###;
        let others = r#"//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'"#;
        Self {
            not_code: Regex::new(&format!("(?s){raw_strings}|{others}")).unwrap(),
            token: Regex::new(r"\w+|::|\S").unwrap(),
            declared_trait: Regex::new(r"\bpub trait (\w+)").unwrap(),
            in_one_file: IN_ONE_FILE.iter().map(|(pattern, ..)| Regex::new(pattern).unwrap()).collect(),
            tool_name: Regex::new(
                r#""(Agent|AskUserQuestion|Bash|Edit|ExitPlanMode|Glob|Grep|Read|Skill|TodoWrite|Write)""#,
            )
            .unwrap(),
            reserved: RESERVED.iter().map(|(pattern, ..)| Regex::new(pattern).unwrap()).collect(),
        }
    }

    /// `path` is relative to `src`. Unit tests are exempt: they may build on any module.
    fn faults(&self, path: &str, source: &str) -> Vec<String> {
        let place: Vec<_> = path.trim_end_matches(".rs").split('/').filter(|part| *part != "mod").collect();
        let code = self.not_code.replace_all(source, " ");
        let code = code.split("#[cfg(test)] mod tests {").next().unwrap_or_default();
        let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
        let faults = match place[0] {
            _ if place.contains(&"tests") || place.contains(&"harness") => Vec::new(),
            "main" => Vec::new(),
            "lib" if code.matches("pub ").count() == 1 && code.contains("pub fn run(") => Vec::new(),
            "lib" => vec!["the crate exports only run".to_owned()],
            module if layer(module).is_none() => vec![format!("{module} has no layer")],
            module => {
                let is_misplaced =
                    |(pattern, (_, file, _)): &(&Regex, (&str, &str, &str))| path != *file && pattern.is_match(code);
                let misplaced = self.in_one_file.iter().zip(IN_ONE_FILE).filter(is_misplaced);
                let mut faults = self.faults_of(module, place.len(), code);
                faults.extend(misplaced.map(|(_, (.., rule))| rule.to_owned()));
                let before_tests = source.split("#[cfg(test)]\nmod tests {").next().unwrap_or_default();
                let named = self.tool_name.find(before_tests).filter(|_| ["agent", "session"].contains(&module));
                faults.extend(named.map(|name| format!("{module} names the tool {}", name.as_str())));
                faults
            }
        };
        faults.into_iter().map(|fault| format!("src/{path}: {fault}")).collect()
    }

    fn faults_of(&self, module: &str, depth: usize, code: &str) -> Vec<String> {
        let tokens: Vec<_> = self.token.find_iter(code).map(|token| token.as_str()).collect();
        let forbidden = paths_from_root(&tokens, depth).into_iter().filter(|path| !may_use(module, path));
        let mut faults: Vec<_> = forbidden.map(|path| format!("{module} may not use {}", path.join("::"))).collect();
        for (pattern, (_, allowed, rule)) in self.reserved.iter().zip(RESERVED) {
            let found = pattern.find(code).filter(|_| !allowed.contains(&module));
            faults.extend(found.map(|found| format!("{}: {rule}", found.as_str())));
        }
        for declared in self.declared_trait.captures_iter(code) {
            let misplaced = SEAMS.iter().find(|(name, home)| *name == &declared[1] && *home != module);
            faults.extend(misplaced.map(|(name, home)| format!("the trait {name} belongs to {home}")));
        }
        faults
    }
}

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|modules| modules.contains(&module))
}

fn may_use(module: &str, path: &[&str]) -> bool {
    match (layer(module), layer(path[0])) {
        _ if module == path[0] => true,
        (_, Some(0)) if module == "config" => true,
        (Some(FRONT_ENDS), Some(1..)) => FOR_FRONT_ENDS.contains(&path[0]),
        (Some(from), Some(to)) => to < from,
        _ => false,
    }
}

/// Every path that starts at the crate's root, by `crate::` or by enough `super::` to leave the module.
fn paths_from_root<'a>(tokens: &[&'a str], file_depth: usize) -> Vec<Vec<&'a str>> {
    let mut paths = Vec::new();
    // For each open brace, whether it opens a module.
    let mut braces = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        match (*token, &tokens[at + 1..]) {
            ("{", _) => braces.push(at >= 2 && tokens[at - 2] == "mod"),
            ("}", _) => drop(braces.pop()),
            ("crate", ["::", rest @ ..]) => drop(expand(rest, Vec::new(), &mut paths)),
            ("super", ["::", ..]) if at == 0 || tokens[at - 1] != "::" => {
                let steps = tokens[at..].chunks(2).take_while(|pair| *pair == ["super", "::"]).count();
                if steps >= file_depth + braces.iter().filter(|is_module| **is_module).count() {
                    expand(&tokens[at + 2 * steps..], Vec::new(), &mut paths);
                }
            }
            _ => {}
        }
    }
    paths
}

/// Flattens the path or group of paths that `tokens` start with, and returns the tokens after it.
fn expand<'a, 't>(tokens: &'t [&'a str], mut path: Vec<&'a str>, paths: &mut Vec<Vec<&'a str>>) -> &'t [&'a str] {
    match tokens {
        ["{", ..] => {
            let mut rest = tokens;
            while let ["{" | ",", next @ ..] = rest {
                rest = if next.first() == Some(&"}") { next } else { expand(next, path.clone(), paths) };
            }
            rest.get(1..).unwrap_or_default()
        }
        [name, "::", rest @ ..] => {
            path.push(name);
            expand(rest, path, paths)
        }
        [name, "as", _, rest @ ..] | [name, rest @ ..] => {
            path.push(name);
            paths.push(path);
            rest
        }
        [] => tokens,
    }
}
