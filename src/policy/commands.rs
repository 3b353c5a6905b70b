//! Evaluates a command line, part by part.

use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::command_pattern::{CommandPattern, Match, Wildcard};
use super::evaluation::{CheckResult, Evaluation, PermissionClass, UnmatchedAction, forms};
use super::rule::{OUTSIDE, Rule};
use super::shell::{self, Deletion, PartKind, Run, Search, UNKNOWN, Usage, WorkingDir, base_name};
use super::{CommandReview, FileAccess, Placement, Policy, propose, risk, try_first};
use crate::config::PermissionLevel;
use crate::protocol::{Confinement, Reason};
use crate::sys::{paths, spelling, text};

/// Entries of a searched folder that are checked for secrets, when no sandbox hides them.
const MAX_SEARCHED_ENTRIES: usize = 20_000;

impl Evaluation<'_> {
    pub fn command(&mut self, command: &str, cwd: &Path, exported: &[String]) -> CheckResult {
        let Policy { platform, env, .. } = self.policy;
        let parts = shell::parts_on(*platform, command, cwd, &self.case.paths.home, env, exported);
        if self.placement == Placement::Inside {
            self.logins.export(exported);
        }
        self.span = Some((0, command.len()));
        self.restrict_whole(command)?;
        let has_exact_rule = self.allows(|pattern| pattern.is_exact() && pattern.matches(command.trim()));
        for shell::Part { span, kind, folder } in &parts {
            self.span = Some(*span);
            self.has_exact_rule = has_exact_rule;
            match kind {
                PartKind::Run(run) => self.run(run, folder)?,
                PartKind::Redirect(access, target) => self.redirect(*access, target, folder)?,
                PartKind::PossiblePath(word) => self.possible_path(word, folder)?,
                PartKind::Pipeline(written) => self.restrict_whole(written)?,
                PartKind::Risk(what) => self.risk(what),
                PartKind::Unusual(what) => self.unclear_part(format!("This part {what}."))?,
                PartKind::Opaque(what) => self.opaque_part(format!("This part {what}."))?,
                PartKind::Unparsable(why) => {
                    let reason = format!("The command cannot be checked: {why}.");
                    self.opaque_part(reason.clone())?;
                    if !has_exact_rule && !self.may_run_unparsed(command) {
                        let reason = Reason::new(reason);
                        self.request(UnmatchedAction {
                            class: PermissionClass::Exec,
                            allowed_by_default: false,
                            reason,
                            proposal: None,
                        })?;
                    }
                }
            }
        }
        if self.review == CommandReview::After
            && self.is_reviewed()
            && try_first::is_suitable(command, &parts, &self.case.paths.root)
        {
            self.review = CommandReview::TryFirst;
        }
        Ok(())
    }

    /// For a command that the model wants to run outside the sandbox.
    pub fn leave_sandbox(&mut self) -> CheckResult {
        self.refuse_in_plan("outside the sandbox nothing keeps the workspace read-only")?;
        self.refuse("running commands outside the sandbox", |rule| rule.matches_tool(OUTSIDE))?;
        self.require_approval("It is to run outside the sandbox, where it can do whatever you can.".to_owned());
        self.review_after();
        self.confinement = Confinement::None;
        self.placement = Placement::Outside;
        Ok(())
    }

    fn allows(&self, fits: impl Fn(&CommandPattern) -> bool) -> bool {
        self.rules.allow.iter().filter_map(Rule::command_pattern).any(fits)
    }

    /// Whether a rule allows every command. The mode and the class's default are applied later.
    fn allows_any_command(&self) -> bool {
        self.has_exact_rule || self.rules.allow.iter().any(|rule| rule.matches_tool("Bash"))
    }

    fn runs_commands_unasked(&self) -> bool {
        self.policy.settings.exec == PermissionLevel::Allow || self.is_sandboxed() || self.is_reviewed()
    }

    fn restrict_whole(&mut self, written: &str) -> CheckResult {
        self.restrict(&quoted(written), |rule| rule.command_pattern().is_some_and(|it| it.restricts_whole(written)))
    }

    /// Handles a part that no command pattern can allow.
    fn unclear_part(&mut self, reason: String) -> CheckResult {
        if !self.has_read_only_workspace() {
            self.refuse_in_plan(&format!("this is not known to only read. {}", reason.trim_end_matches('.')))?;
        }
        if self.allows_any_command() {
            return Ok(());
        }
        let allowed_by_default = self.runs_commands_unasked();
        let reason = Reason::new(reason);
        self.request(UnmatchedAction { class: PermissionClass::Exec, allowed_by_default, reason, proposal: None })
    }

    /// Handles commands that are unknown until run time. They need approval if any rule restricts a command.
    fn opaque_part(&mut self, reason: String) -> CheckResult {
        if !self.has_exact_rule && self.rules.restrictions().any(|rule| rule.command_pattern().is_some()) {
            self.require_approval(reason.clone());
        }
        self.unclear_part(reason)
    }

    pub fn run(&mut self, run: &Run, folder: &WorkingDir) -> CheckResult {
        let shown = quoted(&[run.environment.as_slice(), &run.words].concat().join(" "));
        self.has_exact_rule |= self.allows(|pattern| pattern.is_exact() && pattern.allows(run));
        self.restrict_run(run, folder, &shown)?;
        if self.placement == Placement::Outside {
            self.restrict_outside(run, &shown)?;
        } else if run.program() == "export" {
            self.logins.export(run.arguments());
        }
        let usage = Usage::of(run);
        let starting_folder = folder;
        let folder = &usage.within.map_or_else(|| folder.clone(), |within| folder.entering(within));
        if let Some(risk) = usage.risk {
            self.risk(risk);
        }
        if let Some(deletion) = &usage.deletion {
            self.deletion(deletion, folder)?;
        }
        let beyond_review = self.beyond_review(run);
        if let Some(what) = beyond_review {
            self.refuse_in_plan(&format!("{shown} {what}"))?;
        }
        if run.is_incidental {
            // A guess at what a launcher starts, which a rule about the launcher covers.
            let is_allowed = self.allows_any_command() || self.allows(|pattern| pattern.matches(&run.written));
            return beyond_review
                .filter(|_| !is_allowed)
                .map_or(Ok(()), |what| self.ask_beyond_review(run, what, None));
        }
        usage.reads.iter().try_for_each(|word| self.possible_path(word, folder))?;
        self.changes(&usage, folder)?;
        let is_checked = usage.search.as_ref().map_or(Ok(true), |search| self.search(search, folder))?;
        // A folder that looks like a bare repository brings git settings that nobody has reviewed.
        let is_planted = run.program() == "git" && folder.candidates.iter().any(|it| is_in_bare_repository(it));
        let only_reads = usage.is_read_only && !is_planted;
        if self.login(run, starting_folder, &shown)? {
            return Ok(());
        }
        // Any other git subcommand writes, so it would fail on a read-only workspace.
        if !only_reads && (!self.has_read_only_workspace() || (run.program() == "git" && !usage.is_git_query)) {
            self.refuse_in_plan(&format!("{shown} is not known to only read"))?;
        }
        if self.allows_any_command() || self.allows(|pattern| pattern.allows(run)) {
            return Ok(());
        }
        let searched = usage.search.iter().flat_map(|search| &search.folders);
        let words: Vec<&str> = usage.reads.iter().chain(&usage.lists).chain(searched).copied().collect();
        let is_understood = only_reads && is_checked && words.iter().all(|word| folder.is_sure_of(word));
        let is_reading_limited = !words.is_empty() && self.rules.restrictions().any(|rule| rule.matches_tool("Read"));
        if is_understood && !is_reading_limited && self.policy.settings.exec != PermissionLevel::Deny {
            // An earlier command may have put another program of this name on PATH.
            if self.logins.has_exports() {
                self.review_after();
            }
            // Most of git's arguments are not paths.
            let is_path = |path: &PathBuf| run.program() != "git" || path.exists();
            for path in words.iter().flat_map(|word| folder.paths(word)).filter(is_path) {
                self.open(FileAccess::Read, &path)?;
            }
            return Ok(());
        }
        if let Some(what) = beyond_review {
            return self.ask_beyond_review(run, what, propose::for_command(run));
        }
        // A pattern says more than the first few of the files that it matches.
        let shown = if shown.ends_with("…`") && !run.is_wrapped { quoted(&run.written) } else { shown };
        let reason = Reason { is_routine: true, ..Reason::new(format!("No rule allows {shown}.")) };
        let allowed_by_default = self.runs_commands_unasked();
        let proposal = propose::for_command(run);
        self.request(UnmatchedAction { class: PermissionClass::Exec, allowed_by_default, reason, proposal })
    }

    fn restrict_run(&mut self, run: &Run, folder: &WorkingDir, shown: &str) -> CheckResult {
        let first = run.words.first().filter(|first| first.contains('/'));
        let linked: Vec<PathBuf> = first.iter().flat_map(|it| folder.paths(it)).map(|it| paths::resolve(&it)).collect();
        let on_windows = shell::windows_name(run.program());
        let own = || [run.program()].into_iter().chain(on_windows.as_deref());
        let names = || own().chain(linked.iter().filter_map(|it| it.to_str()).map(base_name));
        let fits = |rule: &Rule, least: Match| {
            rule.command_pattern().is_some_and(|pattern| names().any(|name| pattern.restricts(run, name) >= least))
        };
        self.restrict(shown, |rule| fits(rule, Match::Yes))?;
        let possible = self
            .rules
            .restrictions()
            .find(|rule| fits(rule, Match::Maybe) && !fits(rule, Match::Yes))
            .map(Rule::citation);
        if let Some(rule) = possible.filter(|_| !self.has_exact_rule && !run.program().contains(UNKNOWN)) {
            self.require_approval(format!("{shown} may turn out to match the rule {rule}."));
        }
        Ok(())
    }

    /// Applies the secret and Read rules to an argument, if it names an existing file or a known credential location.
    fn possible_path(&mut self, word: &str, folder: &WorkingDir) -> CheckResult {
        if let Some((_, known)) = word.rsplit_once(UNKNOWN) {
            // `$DIR/.env` is a secret wherever it turns out to be.
            return if known.contains('/') { self.refuse_secret(Path::new(word)) } else { Ok(()) };
        }
        let paths = self.case.paths;
        let in_home = word.starts_with("~/").then(|| paths.absolute(word));
        let is_file =
            |path: &PathBuf| path.symlink_metadata().is_ok() || self.policy.secrets.is_in_known_location(path);
        let files: Vec<PathBuf> = folder.paths(word).into_iter().chain(in_home).filter(is_file).collect();
        for path in files {
            for form in forms(&path) {
                self.refuse_secret(&form)?;
                self.restrict(&format!("reading {}", self.shown(&form)), |rule| {
                    rule.matches_path("Read", &form, paths)
                })?;
            }
        }
        Ok(())
    }

    fn redirect(&mut self, access: FileAccess, target: &str, folder: &WorkingDir) -> CheckResult {
        if access == FileAccess::Write {
            self.change(target, folder)?;
        } else if !target.contains(UNKNOWN) {
            folder.paths(target).iter().try_for_each(|path| self.restrict_path(access, path))?;
        }
        if !folder.is_sure_of(target) {
            self.possible_path(target, folder)?;
            return self.unclear_part("This part opens a file whose name is only known when it runs.".to_owned());
        }
        folder.paths(target).iter().try_for_each(|path| self.open(access, path))
    }

    /// Applies the allow rules and the defaults to a file that the shell or a read-only command opens.
    fn open(&mut self, access: FileAccess, path: &Path) -> CheckResult {
        let Some(mut request) = self.file_request(access, path) else { return Ok(()) };
        request.allowed_by_default |= self.allows_any_command() || self.runs_commands_unasked();
        self.request(request)
    }

    fn changes(&mut self, usage: &Usage, folder: &WorkingDir) -> CheckResult {
        usage.writes.iter().try_for_each(|word| self.change(word, folder))?;
        let Some((sources, destination)) = &usage.copies else { return Ok(()) };
        if !folder.paths(destination).iter().any(|path| path.is_dir()) {
            return self.change(destination, folder);
        }
        let names = sources.iter().map(|source| base_name(source.trim_end_matches('/')));
        names.map(|name| format!("{destination}/{name}")).try_for_each(|word| self.change(&word, folder))
    }

    /// Applies the deny, ask and risk checks to a file that a command changes.
    fn change(&mut self, word: &str, folder: &WorkingDir) -> CheckResult {
        if !folder.is_sure_of(word) && !self.has_exact_rule {
            let rule =
                self.rules.restrictions().find(|rule| rule.path_pattern("Edit").is_some() || rule.matches_tool("Edit"));
            if let Some(rule) = rule.map(Rule::citation) {
                self.require_approval(format!(
                    "This part changes a file that is only known when it runs, and the rule {rule} may cover it."
                ));
            }
        }
        folder.paths(word).iter().try_for_each(|path| self.restrict_path(FileAccess::Write, path))
    }

    fn deletion(&mut self, deletion: &Deletion, folder: &WorkingDir) -> CheckResult {
        let paths = self.case.paths;
        let mut deleted = Vec::new();
        for word in &deletion.targets {
            self.change(word, folder)?;
            let is_unconfined = self.confinement == Confinement::None;
            if deletion.is_recursive
                && is_unconfined
                && (word.starts_with(UNKNOWN) || !folder.is_sure_of(&word.replace(UNKNOWN, "")))
            {
                self.risk("deletes recursively in a place that is only known when it runs");
            }
            for path in folder.paths(word).iter().map(|path| entry(path, word)) {
                if deletion.is_recursive && !word.starts_with(UNKNOWN) {
                    risk::recursive_delete_risk(&path, paths).into_iter().for_each(|risk| self.risk(risk));
                }
                if !deletion.is_selective && !word.contains(UNKNOWN) && (deletion.is_recursive || !path.is_dir()) {
                    let holds = |rule: &Rule| {
                        ["Edit", "Read"]
                            .iter()
                            .filter_map(|it| rule.path_pattern(it))
                            .any(|it| it.lies_in(&path, paths))
                    };
                    self.refuse(&format!("deleting what is in {}", self.shown(&path)), holds)?;
                    deleted.push(path);
                }
            }
        }
        let lost = if self.is_reviewed() {
            risk::first_beyond_review(&deleted, paths, self.policy.max_undoable_bytes)
        } else {
            risk::first_beyond_undo(&deleted, paths)
        };
        if let Some(lost) = lost {
            self.risk(&format!("deletes files that undo may not cover, such as {}", self.shown(&lost)));
        }
        Ok(())
    }

    /// Refuses a search that would show a hidden file. Returns whether it is sure that there is none.
    fn search(&self, search: &Search, folder: &WorkingDir) -> Result<bool, String> {
        if self.confinement == Confinement::Full {
            return Ok(true);
        }
        let is_simple = |pattern: &&str| !pattern.contains(['!', '?', '[', '{', '/', UNKNOWN]);
        let only: Vec<_> =
            search.only.iter().filter(|_| search.only.iter().all(is_simple)).map(|it| Wildcard::new(it)).collect();
        let mut entries_left = MAX_SEARCHED_ENTRIES;
        for start in search.folders.iter().flat_map(|word| folder.paths(word)).filter(|path| path.is_dir()) {
            let mut walk = WalkBuilder::new(paths::resolve(&start));
            walk.standard_filters(false).hidden(search.skips_hidden).git_ignore(search.skips_ignored).parents(true);
            for entry in walk.filter_entry(|entry| entry.file_name() != ".git").build().flatten() {
                if entries_left == 0 {
                    return Ok(false);
                }
                entries_left -= 1;
                let is_file = entry.file_type().is_some_and(|kind| kind.is_file());
                let is_read = only.is_empty() || only.iter().any(|it| it.matches(&entry.file_name().to_string_lossy()));
                if is_file && is_read && self.policy.hides(entry.path()) {
                    return Err(format!(
                        "Refused: this search would also read {}, which is secret or denied. Use the Grep tool, which \
                         leaves such files out, or name narrower paths.",
                        self.shown(entry.path())
                    ));
                }
            }
        }
        Ok(true)
    }
}

/// What `rm` would remove: a link itself, unless a final slash leads through it.
fn entry(path: &Path, word: &str) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if !word.ends_with(['/', '.']) => {
            spelling::stored(&paths::resolve(parent).join(name))
        }
        _ => paths::resolve(path),
    }
}

pub fn quoted(command: &str) -> String {
    format!("`{}`", text::one_line(&text::head(command, 400).replace(UNKNOWN, "…"), 80))
}

fn is_in_bare_repository(folder: &Path) -> bool {
    folder.ancestors().take_while(|above| !above.join(".git").exists()).any(|above| above.join("HEAD").is_file())
}
