//! The parts of a command line that need a login or a key, which the sandbox hides, and so run outside it.
//!
//! Each is judged twice. Before the line starts the user is asked about its words, and the permit keeps what they saw.
//! When the program starts, [`Policy::judge_start`] compares its real arguments, folder, settings and hooks with that,
//! since an earlier part of the line may have changed any of them.

mod git;
mod programs;
mod pushes;
mod repository;
mod variables;

use std::path::Path;

pub use programs::input_files;
pub(super) use repository::RepositoryBaseline;

use self::git::{Context, LoginCheck};
use self::repository::Repository;
use self::variables::Variables;
use super::command_pattern::Match;
use super::commands::quoted;
use super::evaluation::{CheckResult, Evaluation};
use super::rule::{OUTSIDE, Rule};
use super::shell::{Run, UNKNOWN, Usage, WorkingDir, in_list, is_harmless};
use super::{PendingApproval, PermissionRequest, Policy, Verdict, propose};
use crate::config::{Paths, PermissionLevel};
use crate::protocol::{Confinement, Mode, Reason};
use crate::sys::env::Env;
use crate::sys::{paths, text};

/// The value of one of these is only ever text, whatever it starts with.
const TEXT_OPTIONS: &str = "-m --body --comment --description --message --notes --title";

/// The variable in which git passes `-c` on.
const GIT_SETTINGS: &str = "GIT_CONFIG_PARAMETERS";

/// Why a part must run outside, and what goes with that.
#[derive(Default)]
struct LoginRequirement {
    /// The credential, worded to complete "… needs …".
    login: &'static str,
    destination: Option<String>,
    /// Sentences on what else may run or happen outside. No rule covers a part that has any.
    warnings: Vec<String>,
    /// What the approval depends on but does not show in full, such as the hash of a hook.
    evidence: Vec<String>,
    /// How many arguments name its subcommand, if that is harmless whatever follows.
    subcommand: Option<usize>,
    only_reads: bool,
    /// Git settings as `key=value`, which are to hold whatever the repository's say by the time that it runs.
    pinned: Vec<String>,
    /// Git is to use SSH and HTTP, and no other way to a remote.
    is_network_only: bool,
    /// Set if it is enough to run this program outside, which the part starts.
    signer: Option<&'static str>,
}

impl LoginRequirement {
    fn new(login: &'static str) -> Self {
        Self { login, ..Self::default() }
    }

    /// The `NAME=value` pairs that pin git to the settings that were checked.
    fn git_variables(&self, env: &Env) -> Vec<String> {
        let pinned = self.pinned.iter().map(|setting| text::shell_quoted(setting));
        let settings: Vec<String> = env.get(GIT_SETTINGS).map(str::to_owned).into_iter().chain(pinned).collect();
        let protocols = self.is_network_only && env.get("GIT_ALLOW_PROTOCOL").is_none();
        let settings = (!self.pinned.is_empty()).then(|| format!("{GIT_SETTINGS}={}", settings.join(" ")));
        settings.into_iter().chain(protocols.then(|| "GIT_ALLOW_PROTOCOL=ssh:https:http".to_owned())).collect()
    }

    fn warn(&mut self, sentence: impl Into<String>) {
        let sentence = sentence.into();
        if !self.warnings.contains(&sentence) {
            self.warnings.push(sentence);
        }
    }
}

/// What a permit says of the parts that need a login.
#[derive(Clone, Debug, Default)]
pub struct LoginParts {
    /// The programs to intercept and pass to [`Policy::judge_start`] when the line starts them.
    pub programs: Vec<String>,
    /// For the model: a part that needs a login and stays inside.
    pub withheld: Option<String>,
    /// For the model: the variables that are not passed outside.
    pub dropped: Vec<String>,
    approved: Vec<Approved>,
    has_parts_outside: bool,
    may_ask: bool,
    is_planning: bool,
    exported: Vec<String>,
    /// What the last such part adds to the environment that longrein started in.
    variables: Vec<String>,
}

/// A part as the user saw it.
#[derive(Clone, Debug)]
struct Approved {
    /// The passed variables, then the program and its arguments.
    words: Vec<String>,
    folder: WorkingDir,
    warnings_and_evidence: Vec<String>,
}

/// A program that a permitted line is starting.
pub struct ProgramStart<'a> {
    pub words: &'a [String],
    pub variables: &'a [(String, String)],
    pub cwd: &'a Path,
    pub paths: &'a Paths,
}

#[expect(clippy::large_enum_variant, reason = "one is made for each program that starts")]
pub enum StartVerdict {
    Inside,
    /// Outside, if its input is a commit or a tag.
    Signer,
    /// Outside, with these `NAME=value` added, once the user has given any pending approval.
    Outside {
        variables: Vec<String>,
        pending_approval: Option<PendingApproval>,
    },
    Refused(String),
}

impl LoginParts {
    pub(super) fn new(policy: &Policy, case: &PermissionRequest) -> Self {
        let may_ask = policy.is_attended && case.mode != Mode::DontAsk;
        Self { may_ask, is_planning: case.mode == Mode::Plan, ..Self::default() }
    }

    /// Whether a part is known to run outside, and is not merely intercepted in case it must.
    pub fn has_parts_outside(&self) -> bool {
        self.has_parts_outside
    }

    /// Whether any exported variable could change what a program does.
    pub(super) fn has_exports(&self) -> bool {
        !self.exported.iter().all(|pair| is_harmless(pair))
    }

    /// Takes note of `NAME=value` pairs that later parts will see.
    pub(super) fn export(&mut self, pairs: &[String]) {
        self.exported.extend_from_slice(pairs);
    }

    fn intercept(&mut self, program: &str) {
        if !self.programs.iter().any(|known| known == program) {
            self.programs.push(program.to_owned());
        }
    }
}

impl Evaluation<'_> {
    /// Evaluates a part that may need a login. Returns whether that decides it, so that no other rule has to allow it.
    pub fn login(&mut self, run: &Run, folder: &WorkingDir, shown: &str) -> Result<bool, String> {
        if self.confinement == Confinement::None || self.case.tool != "Bash" || !run.is_standard() {
            return Ok(false);
        }
        // Only a program that is looked for on PATH can be intercepted, and none in a container.
        let can_leave = self.policy.is_attended
            && self.confinement != Confinement::Container
            && run.words.first().is_some_and(|first| first == run.program());
        let mut need = match self.policy.need(run, folder, self.case.paths) {
            LoginCheck::Needs(need) => need,
            LoginCheck::Undecided if can_leave && self.logins.may_ask && !self.logins.is_planning => {
                self.logins.intercept(run.program());
                return Ok(false);
            }
            LoginCheck::Undecided | LoginCheck::Nothing => return Ok(false),
        };
        let variables = match need.signer {
            Some(_) => Variables::default(),
            None => Variables::sort(run.program(), &self.logins.exported, &run.environment, &self.policy.env),
        };
        // Permission to sign does not allow the rest of what git does.
        let is_whole = need.signer.is_none();
        let unseen = format!("It does not get the shell's {}.", variables.dropped.join(", "));
        if variables.is_target_dropped {
            need.warn(unseen.clone());
        }
        need.evidence.extend(Usage::of(run).risk.map(str::to_owned));
        let run = &as_run_outside(run, &variables);
        let is_covered = need.warnings.is_empty()
            && self.rules.allow.iter().filter_map(Rule::outside_pattern).any(|pattern| pattern.allows(run));
        if !can_leave || !(is_covered || self.logins.may_ask) {
            let login = need.login.replace("your", "the user's");
            let way = match self.logins.may_ask {
                true => "dangerouslyDisableSandbox asks the user to let it out",
                false => "With nobody to ask, nothing runs outside it",
            };
            let note = format!("{shown} needs {login}, and ran in the sandbox, which hides that. {way}.");
            self.logins.withheld.get_or_insert(note);
            return Ok(is_covered && is_whole && !self.logins.is_planning);
        }
        if !need.only_reads || !need.warnings.is_empty() {
            self.refuse_in_plan(&format!("{shown} would run outside the sandbox"))?;
        }
        self.restrict_outside(run, shown)?;
        self.logins.intercept(need.signer.unwrap_or(run.program()));
        self.logins.has_parts_outside = true;
        self.logins.dropped.extend(variables.dropped.iter().cloned());
        self.logins.variables = [variables.passed.clone(), need.git_variables(&self.policy.env)].concat();
        self.review_after();
        if is_covered {
            return Ok(is_whole);
        }

        let target =
            need.destination.as_ref().map(|url| format!(" for {}", text::one_line(url, 120))).unwrap_or_default();
        let leaving = need.signer.unwrap_or("it");
        let mut sentences = vec![format!(
            "{} needs {}{target}, so {leaving} runs outside the sandbox.",
            quoted(&run.written),
            need.login
        )];
        sentences.extend(need.warnings.iter().cloned());
        sentences.extend((!variables.dropped.is_empty() && !variables.is_target_dropped).then_some(unseen));
        let proposal = need.warnings.is_empty().then(|| propose::pattern(run, need.subcommand)).flatten();
        self.ask(Reason::new(sentences.join(" ")), proposal.map(|pattern| format!("{OUTSIDE}({pattern})")));
        self.logins.approved.push(Approved {
            words: [variables.passed, run.words.clone()].concat(),
            folder: folder.clone(),
            warnings_and_evidence: [need.warnings, need.evidence].concat(),
        });
        Ok(is_whole && self.policy.settings.exec != PermissionLevel::Deny)
    }

    /// Applies the deny and ask rules about running outside.
    pub fn restrict_outside(&mut self, run: &Run, shown: &str) -> CheckResult {
        let applies = |rule: &Rule| {
            let fits = rule.outside_pattern().is_some_and(|it| it.restricts(run, run.program()) == Match::Yes);
            fits || rule.matches_tool(OUTSIDE)
        };
        self.restrict(&format!("running {shown} outside the sandbox"), applies)
    }
}

impl Policy {
    fn need(&self, run: &Run, folder: &WorkingDir, paths: &Paths) -> LoginCheck {
        if run.program() == "git" {
            return git::need(run.arguments(), folder, &Context { env: &self.env, paths, baseline: &self.baseline });
        }
        let Some(mut need) = programs::need(run.program(), run.arguments()) else { return LoginCheck::Nothing };
        // These two run git.
        if let Some(cwd) = folder.candidates.first().filter(|_| in_list("gh glab", run.program())) {
            Repository::at(cwd, &self.env, paths).check_settings(&mut need);
        }
        LoginCheck::Needs(need)
    }

    /// Decides where a program runs, as a line with these `logins` starts it. It blocks.
    pub fn judge_start(&self, logins: &LoginParts, start: &ProgramStart) -> StartVerdict {
        let run = Run { words: start.words.to_vec(), written: shell_join(start.words), ..Run::default() };
        let folder = WorkingDir { candidates: vec![start.cwd.to_owned()], is_uncertain: false };
        if git::is_signing(start.words) {
            return StartVerdict::Signer;
        }
        if !matches!(self.need(&run, &folder, start.paths), LoginCheck::Needs(LoginRequirement { signer: None, .. })) {
            return StartVerdict::Inside;
        }
        // The line as a whole is already allowed, so only the checks that apply in every mode matter.
        let mode = if logins.is_planning { Mode::Plan } else { Mode::BypassPermissions };
        let case = PermissionRequest {
            tool: "Bash",
            effects: &[],
            mode,
            confinement: Confinement::Full,
            paths: start.paths,
            hook: None,
        };
        let mut evaluation = Evaluation::new(self, &case);
        evaluation.logins.export(&variables::with_unset(start.variables, &self.env));
        evaluation.span = Some((0, run.written.len()));
        let result = evaluation.run(&run, &folder);
        let variables = std::mem::take(&mut evaluation.logins.variables);
        let pending_approval = match evaluation.conclude(result) {
            Verdict::Deny(refusal) => return StartVerdict::Refused(refusal),
            Verdict::Allow(permit) if permit.logins.programs.is_empty() => return StartVerdict::Inside,
            Verdict::Allow(_) => None,
            Verdict::Ask(pending_approval) if pending_approval.permit.logins.programs.is_empty() => {
                return StartVerdict::Inside;
            }
            Verdict::Ask(pending_approval) => {
                let is_seen = |real: &Approved| logins.approved.iter().any(|seen| seen.covers(real, start.cwd));
                let is_approved = pending_approval.permit.logins.approved.first().is_some_and(is_seen);
                (!is_approved).then_some(pending_approval)
            }
        };
        match pending_approval {
            Some(pending_approval) if !logins.may_ask => {
                let reasons: Vec<_> = pending_approval.reasons.iter().map(|reason| reason.text.as_str()).collect();
                StartVerdict::Refused(format!("Refused: this needs approval. {}", reasons.join(" ")))
            }
            pending_approval => StartVerdict::Outside { variables, pending_approval },
        }
    }
}

impl Approved {
    fn covers(&self, real: &Self, cwd: &Path) -> bool {
        let fits = |(at, (seen, real)): (usize, (&String, &String))| {
            let follows_text_option = at > 0 && in_list(TEXT_OPTIONS, &self.words[at - 1]);
            seen == real || (fills(seen, real) && (follows_text_option || is_plain_value(seen, real, cwd)))
        };
        self.words.len() == real.words.len()
            && self.words.iter().zip(&real.words).enumerate().all(fits)
            && self.folder.candidates.iter().any(|folder| paths::resolve(folder) == paths::resolve(cwd))
            && real.warnings_and_evidence.iter().all(|it| self.warnings_and_evidence.contains(it))
    }
}

/// Whether `real` matches `seen`, with each [`UNKNOWN`] in `seen` as a wildcard.
fn fills(seen: &str, real: &str) -> bool {
    let mut pieces = seen.split(UNKNOWN);
    let inner = pieces.next().and_then(|first| real.strip_prefix(first));
    let inner = inner.zip(pieces.next_back()).and_then(|(rest, last)| rest.strip_suffix(last));
    inner.and_then(|inner| pieces.try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1))).is_some()
}

/// Whether what was filled in has made the word neither an option nor the name of a file.
fn is_plain_value(seen: &str, real: &str, cwd: &Path) -> bool {
    let known = seen.split(UNKNOWN).next().unwrap_or(seen);
    let is_new_option = real.starts_with('-') && !known.contains('=');
    let separators = [':', '=', ',', '@'];
    let mut new_pieces = real.split(separators).filter(|piece| !seen.split(separators).any(|it| it == *piece));
    !is_new_option && !new_pieces.any(|piece| !piece.is_empty() && cwd.join(piece).exists())
}

/// The part in canonical form: without its wrappers, and with the variables that are passed outside.
fn as_run_outside(run: &Run, variables: &Variables) -> Run {
    let written = shell_join(&[variables.passed.as_slice(), &run.words].concat());
    Run { words: run.words.clone(), environment: variables.passed.clone(), written, ..Run::default() }
}

/// Words as one line of shell.
pub fn shell_join(words: &[String]) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_./:=+@,%".contains(c) || c == UNKNOWN;
    let spell = |word: &String| match !word.is_empty() && word.chars().all(is_plain) {
        true => word.clone(),
        false => text::shell_quoted(word),
    };
    words.iter().map(spell).collect::<Vec<_>>().join(" ")
}
