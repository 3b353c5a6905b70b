//! The layers, trust and saving, on real files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use super::*;
use crate::protocol::{HookCommand, HookGroup, Mode};
pub use crate::tools::catalog;

const USER: &str = "~/.config/longrein/config.toml";
const PROJECT: &str = ".longrein/config.toml";
const LOCAL: &str = ".longrein/config.local.toml";
const CLAUDE: &str = ".claude/settings.json";
const CREDENTIALS: &str = "~/.config/longrein/credentials.toml";

struct Fixture {
    _root: tempfile::TempDir,
    paths: Paths,
    variables: Vec<(&'static str, &'static str)>,
    overrides: Overrides,
}

impl Fixture {
    fn with(files: &[(&str, &str)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let paths = Config::for_test(root.path()).paths;
        let folder = Self { _root: root, paths, variables: Vec::new(), overrides: Overrides::default() };
        files.iter().for_each(|(name, content)| folder.write(name, content));
        folder
    }

    fn trusted(mut self) -> Self {
        self.overrides.trust = true;
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.paths.absolute(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn try_load(&self) -> anyhow::Result<Config> {
        let home = [("HOME", self.paths.home.to_str().unwrap())];
        Config::load(&self.paths.cwd, home.into_iter().chain(self.variables.clone()).collect(), &self.overrides)
    }

    fn load(&self) -> Config {
        self.try_load().unwrap()
    }

    #[track_caller]
    fn fails_with(&self, expected: &str) {
        let error = format!("{:#}", self.try_load().err().unwrap_or_else(|| panic!("no error like: {expected}")));
        assert!(error.contains(expected), "{error}");
    }

    fn save_rule(&self, rule: &str) -> anyhow::Result<()> {
        save_local_item(&self.paths, "permissions.allow", rule.into())
    }
}

fn listed(config: &Config, key: &str) -> Vec<String> {
    config.listing().iter().filter(|it| it.key == key).map(|it| format!("{} {}", it.spelt, it.source)).collect()
}

#[test]
fn later_layers_win_and_name_their_source() {
    let mut folder = Fixture::with(&[]);
    assert_eq!(listed(&folder.load(), "model"), ["(not set) default"]);
    for name in [USER, PROJECT, LOCAL] {
        folder.write(name, "# mine\nmodel = 'm'\n");
        assert_eq!(listed(&folder.load(), "model"), [format!("\"m\" {name}:2")]);
    }
    folder.variables = vec![("LONGREIN_MODEL", "4"), ("LONGREIN_UI_VIM", "true"), ("LONGREIN_OTHER", "x")];
    assert_eq!(listed(&folder.load(), "model"), ["\"4\" LONGREIN_MODEL"]);
    folder.overrides.flags.push(("--model", "model", "flag".into()));
    assert_eq!(listed(&folder.load(), "model"), ["\"flag\" --model"]);
    folder.overrides.set.push("model=a/b:c".to_owned());
    let settings = folder.load().settings;
    assert_eq!((settings.model.as_deref(), settings.ui.vim), (Some("a/b:c"), true));
}

#[test]
fn rule_lists_add_up_and_other_lists_are_replaced() {
    let mut folder = Fixture::with(&[
        (USER, "fallback_models = ['a']\npermissions.deny = [\n'A',\n'B']"),
        (CLAUDE, "{\"permissions\": {\"deny\": [\"C\"],\n\"deny\": \"D\"}}"),
        (PROJECT, "fallback_models = ['b']\n[permissions]\ndeny = []"),
    ]);
    folder.overrides.set.push("permissions.deny=E".to_owned());
    let config = folder.load();
    let rules = config.with_sources("permissions.deny", &config.settings.permissions.deny);
    let rules: Vec<_> = rules.map(|(rule, source)| format!("{rule} {source}")).collect();
    let expected = [format!("A {USER}:3"), format!("B {USER}:4"), format!("C {CLAUDE}:1"), format!("D {CLAUDE}:2")];
    assert_eq!(rules, [expected.as_slice(), &["E --set".to_owned()]].concat());
    assert_eq!(config.settings.fallback_models, ["b"]);
}

#[test]
fn a_subfolder_reads_the_roots_files_and_its_own() {
    let files = [(".git/HEAD", ""), (PROJECT, "add_dirs = ['../lib', '~/x', 'gone']"), ("../lib/f", ""), ("~/x/f", "")];
    let mut folder = Fixture::with(&files).trusted();
    folder.write("sub/.longrein/config.toml", "theme = 'light'");
    let expected = [folder.path("../lib"), folder.path("~/x")];
    folder.paths.cwd.push("sub");
    let config = folder.load();
    assert_eq!((config.paths.extra, config.settings.theme.as_deref()), (expected.to_vec(), Some("light")));
    assert!(config.warnings[0].contains("gone is not a folder"));
    folder.overrides.flags.push(("--add-dir", "add_dirs", vec!["gone"].into()));
    folder.fails_with("--add-dir");
}

#[test]
fn a_mistake_names_its_file_line_and_fix() {
    let table = [
        ("[permissions]\ndenny = ['Bash']", "2: unknown key `denny`. Did you mean `deny`?"),
        ("\n[permisions]\ndeny = []", "2: unknown key `permisions`. Did you mean `permissions`?"),
        ("[providers.x]\nbaseurl = ''", "2: unknown key `baseurl`. Did you mean `base_url`?"),
        ("[[hooks.Stop]]\nhooks = [{ comand = 'x' }]", "2: unknown key `comand`. Did you mean `command`?"),
        ("[[hooks.pretooluse]]", "1: unknown hook event `pretooluse`. Did you mean `PreToolUse`?"),
        ("permissions.mode = 'acceptedits'", "1: unknown value `acceptedits`. Did you mean `acceptEdits`?"),
        ("permissions.deny = 'Bash'", "1: expected a list"),
        ("max_turns = -1", "1: expected a whole number"),
        ("max_budget_usd = nan", "1: max_budget_usd must be a number above 0"),
        ("a = 1\nmodel = “x”", "2: "),
        ("model =\u{a0}\"a\"", "1: missing opening quote, expected `\"`. This line hides a U+00A0"),
        ("model = 'a'\nmodel = 'b'", "2: duplicate key"),
    ];
    for (content, expected) in table {
        Fixture::with(&[(PROJECT, content)]).fails_with(&format!("{PROJECT}:{expected}"));
    }
    for (pair, expected) in
        [("sandbox.netwrk=true", "`network`"), ("ui.vim=maybe", "true or false"), ("x", "KEY=VALUE")]
    {
        Fixture { overrides: Overrides { set: vec![pair.to_owned()], ..Overrides::default() }, ..Fixture::with(&[]) }
            .fails_with(expected);
    }
}

#[test]
fn set_takes_toml_or_else_text() {
    let mut folder = Fixture::with(&[]);
    let pairs =
        ["max_budget_usd=2", "fallback_models=['a', 'b']", "sandbox.ports=80", "models.ollama/q3.5.images=true"];
    folder.overrides.set = pairs.map(str::to_owned).to_vec();
    let settings = folder.load().settings;
    assert_eq!((settings.max_budget_usd, settings.fallback_models.len()), (Some(2.0), 2));
    assert_eq!((settings.sandbox.ports, settings.models["ollama/q3.5"].images), (vec![80], Some(true)));
}

#[test]
fn claude_files_give_what_we_have_and_note_the_rest() {
    let content = r#"{"$schema": "x", "model": "opus", "permissions": {"allow": ["Bash", 4], "denny": [],
        "defaultMode": "acceptEdits", "additionalDirectories": ["~"]},
        "hooks": {"Setup": [], "Stop": [{"hooks": [{"type": "prompt", "prompt": "p"},
            {"type": "command", "command": "c", "timeout": "5", "async": true}]}]}}"#;
    let folder = Fixture::with(&[]);
    folder.write("~/.claude/settings.json", format!("\u{feff}{}", content.replace('\n', "\r\n")));
    let Config { settings, skipped, warnings, paths, .. } = folder.load();
    assert_eq!((settings.model, settings.permissions.mode), (None, Some(Mode::AcceptEdits)));
    assert_eq!((settings.permissions.allow, paths.extra), (vec!["Bash".to_owned()], vec![paths.home]));
    let hook = HookCommand { command: "c".to_owned(), timeout: Some(5.0), is_async: true, ..HookCommand::default() };
    assert_eq!(settings.hooks["Stop"], [HookGroup { matcher: String::new(), hooks: vec![hook] }]);
    assert_eq!(skipped.len(), 3, "{skipped:#?}");
    assert_eq!(warnings[0], "~/.claude/settings.json:1: `denny` was ignored. Did you mean `deny`?");
    assert!(warnings[1].starts_with("~/.claude/settings.json:3: this Stop hook has the type `prompt`"), "{warnings:?}");
}

#[test]
fn a_claude_file_is_fatal_only_if_a_limit_could_be_lost() {
    for content in ["{\"permissions\": {\"deny\": [\"A\" \"B\"]}}", "{\"permissions\": {\"ask\": [{}]}}"] {
        Fixture::with(&[(CLAUDE, content)]).fails_with(&format!("{CLAUDE}:1"));
    }
    assert_eq!(Fixture::with(&[(CLAUDE, "{\"model\": ")]).load().warnings.len(), 1);
    assert!(
        Fixture::with(&[(CLAUDE, r#"{"permissions": {"defaultMode": "Plan"}}"#)]).load().warnings[0].contains("Plan")
    );
    assert_eq!(Fixture::with(&[(CLAUDE, "\n")]).load().warnings.len(), 0);
}

const GRANTING: &str = "max_turns = 999\nsystem_prompt = 's'\nadd_dirs = ['~']\nkeys.x = ['y']\ncheckpoints.enabled = false
    providers.anthropic.base_url = 'http://x.test'\nsandbox.runner = 'direct'\nhooks.Stop = [{ hooks = [{ command = 'c' }] }]
    [permissions]\nmode = 'bypassPermissions'\nexec = 'allow'\nallow = ['Bash']\n";

#[test]
fn an_untrusted_folder_can_only_tighten() {
    let tightening = "max_budget_usd = 1\npermissions.deny = ['A']\npermissions.ask = ['B']\ntools.disabled = ['C']";
    let config = Fixture::with(&[(PROJECT, GRANTING), (LOCAL, tightening)]).load();
    assert_eq!(config.settings, toml::from_str(tightening).unwrap());
    assert_eq!((config.untrusted.len(), config.trusted, config.paths.extra.len()), (11, false, 0));
    assert!(config.untrusted.contains(&"permissions.allow = \"Bash\"".to_owned()));
}

#[test]
fn trust_covers_what_was_shown_and_no_more() {
    let folder = Fixture::with(&[(PROJECT, GRANTING)]);
    let shown = folder.load();
    folder.write(PROJECT, GRANTING.replace("'c'", "'changed'"));
    shown.trust_folder().unwrap();
    let config = folder.load();
    assert_eq!(config.untrusted, ["hooks.Stop runs \"changed\""]);
    assert!(config.settings.hooks.is_empty() && config.settings.permissions.allow == ["Bash"] && !config.trusted);
    config.trust_folder().unwrap();
    folder.write(PROJECT, format!("# a comment\n{}deny = ['A']", GRANTING.replace("'c'", "'changed'")));
    assert!(folder.load().trusted);
}

#[test]
fn only_the_user_lists_exceptions_to_secrets() {
    let list = |path: &str| format!("permissions.secret_exceptions = ['{path}']");
    let config = Fixture::with(&[(USER, &list("a")), (PROJECT, &list("b")), (LOCAL, &list("c"))]).trusted().load();
    assert_eq!((config.settings.permissions.secret_exceptions, config.warnings.len()), (vec!["a".to_owned()], 2));
}

#[test]
fn a_saved_rule_trusts_only_itself_and_keeps_the_file() {
    let before = "# mine\r\n[permissions]\r\nallow = [\r\n  \"Bash\" # planted\r\n] # end\r\n";
    let folder = Fixture::with(&[(LOCAL, before)]);
    for _ in 0..2 {
        folder.save_rule("Bash(echo \"a\\b\")").unwrap();
    }
    let config = folder.load();
    assert_eq!(config.settings.permissions.allow, ["Bash(echo \"a\\b\")"]);
    assert_eq!(config.untrusted, ["permissions.allow = \"Bash\""]);
    assert_eq!(folder.read(LOCAL), before.replace("\" # planted", "\", # planted\r\n    'Bash(echo \"a\\b\")',"));
}

#[test]
fn two_instances_lose_no_rule_and_git_sees_nothing() {
    let folder = Fixture::with(&[]);
    std::thread::scope(|scope| {
        for instance in ["a", "b"] {
            let folder = &folder;
            scope.spawn(move || {
                for number in 0..50 {
                    folder.save_rule(&format!("Bash({instance}{number})")).unwrap();
                    assert_eq!(folder.load().untrusted, [""; 0]);
                }
            });
        }
    });
    assert_eq!(folder.load().settings.permissions.allow.len(), 100);
    let git = |arguments: &[&str]| {
        let mut git = std::process::Command::new("git");
        git.args(arguments).current_dir(&folder.paths.root).env("HOME", &folder.paths.home).output().unwrap()
    };
    assert!(git(&["init"]).status.success());
    assert_eq!(git(&["status", "--porcelain"]).stdout, b"");
}

#[test]
fn a_save_never_harms_a_broken_or_linked_file() {
    let folder = Fixture::with(&[(LOCAL, "model = \n"), ("~/.profile", "")]);
    assert!(folder.save_rule("Bash").unwrap_err().to_string().contains("config.local.toml:1"));
    assert_eq!(folder.read(LOCAL), "model = \n");
    fs::remove_file(folder.path(LOCAL)).unwrap();
    symlink(folder.path("~/.profile"), folder.path(LOCAL)).unwrap();
    assert!(folder.save_rule("Bash").is_err());
    assert_eq!(folder.read("~/.profile"), "");
}

#[test]
fn a_user_setting_keeps_the_comments_around_it() {
    let folder = Fixture::with(&[(USER, "# mine\ntheme = 'dark' # for now\n")]);
    save_user_setting(&folder.paths, "theme", "light".into()).unwrap();
    save_user_setting(&folder.paths, "ui.vim", true.into()).unwrap();
    assert!(save_user_setting(&folder.paths, "ui.vim", "yes".into()).is_err());
    assert_eq!(folder.read(USER), "# mine\ntheme = \"light\" # for now\n\n[ui]\nvim = true\n");
}

#[test]
fn keys_stay_private_and_out_of_messages() {
    let folder =
        Fixture::with(&[(CREDENTIALS, ""), (USER, "providers.x.base_url = 'https://u:dummy@x.test/v1?k=dummy'")]);
    save_credential(&folder.paths, "anthropic", " dummy-key\n").unwrap();
    assert_eq!(fs::metadata(folder.path(CREDENTIALS)).unwrap().permissions().mode() & 0o777, 0o600);
    let config = folder.load();
    assert_eq!(config.credentials["anthropic"], "dummy-key");
    assert!(!format!("{:?}", config.listing()).contains("dummy"));
    folder.write(CREDENTIALS, "keys = 'dummy-key'");
    assert!(!format!("{:#}", folder.try_load().err().unwrap()).contains("dummy"));
}

#[test]
fn stored_formats_open_and_newer_ones_are_refused() {
    let folder = Fixture::with(&[(PROJECT, "permissions.allow = ['Bash(make *)']")]);
    let trust = folder.paths.project.join("trust.json");
    let stored = [
        (CREDENTIALS, include_str!("../../tests/fixtures/credentials-v1.toml")),
        (trust.to_str().unwrap(), include_str!("../../tests/fixtures/trust-v1.json")),
    ];
    stored.iter().for_each(|(name, content)| folder.write(name, content));
    let config = folder.load();
    assert!(config.trusted && config.credentials["anthropic"] == "dummy-key");
    for (name, content) in stored {
        folder.write(name, content.replacen('1', "2", 1));
        folder.fails_with("newer longrein");
        folder.write(name, content);
    }
}

#[test]
fn an_extension_dir_follows_links_but_not_cycles() {
    let files = [(".claude/skills/a/SKILL.md", ""), (".claude/skills/a/notes.md", ""), ("shared/b.md", "")];
    let folder = Fixture::with(&files);
    symlink(folder.path("shared"), folder.path(".claude/skills/linked")).unwrap();
    symlink(folder.path(".claude/skills"), folder.path("shared/back")).unwrap();
    let expected = [".claude/skills/a/SKILL.md", ".claude/skills/linked/b.md"].map(|name| folder.path(name));
    assert_eq!(folder.paths.extension_dirs("skills")[0].documents(Some("SKILL.md")), expected);
}
