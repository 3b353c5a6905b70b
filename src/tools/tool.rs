//! The contract between a tool and the agent that calls it.

use std::collections::HashMap;
use std::future::Future;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::FileEdits;
use crate::config::Paths;
use crate::policy::Permit;
use crate::protocol::{
    Answer, Decision, Effect, FileChange, Image, Input, Mode, ModelProfile, Node, Outcome, Preview, Question,
    RequestMetrics, SeenFile, Seq, SkillOverrides, Status, ToolSpec, ToolView, TriedChanges,
};
use crate::sys::text;
use crate::workspace::Checkpoints;

/// The most that a model is given of one result. The agent moves the rest to disk.
pub const MAX_RESULT_CHARS: usize = 30_000;

pub type Arguments = Map<String, Value>;

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// The definition that one model gets. `None` if the tool is of no use to it.
    fn spec_for(&self, _model: &ModelFacts) -> Option<ToolSpec> {
        Some(self.spec())
    }

    /// Validates the arguments and describes the call, without side effects. An error becomes the call's result.
    ///
    /// This runs before the permission check, so an error that quotes a file is hidden unless
    /// [`Tool::declared_effects`] are allowed.
    async fn prepare(&self, arguments: &Arguments, scope: &Scope) -> anyhow::Result<Prepared>;

    /// The effects known from the arguments alone. A tool whose `prepare` reads files must implement this.
    fn declared_effects(&self, _arguments: &Arguments, _paths: &Paths) -> Vec<Effect> {
        Vec::new()
    }
}

/// What the choice of tools, and their limits, depend on.
#[derive(Clone, Copy, Default)]
pub struct ModelFacts {
    pub profile: ModelProfile,
    /// In tokens.
    pub window: u64,
    /// Its service runs web searches.
    pub can_search: bool,
}

/// The state that a call is prepared against.
#[derive(Clone)]
pub struct Scope {
    pub paths: Arc<Paths>,
    /// What this agent knows of each file, by resolved path.
    pub seen: Arc<HashMap<PathBuf, SeenFile>>,
    /// Files as the earlier edits of the same reply would leave them, by resolved path.
    pub staged: HashMap<PathBuf, Node>,
    /// The model's, in tokens.
    pub window: u64,
    /// The call is a check that the user set, so the directory and variables of the model's commands do not count.
    pub is_check: bool,
    pub is_by_user: bool,
}

pub struct Prepared {
    /// What the call is about, in a line: a path, a pattern, the command.
    pub title: String,
    pub effects: Vec<Effect>,
    pub work: Work,
}

pub enum Work {
    /// The agent has it reviewed together with adjacent edits, and writes what the user accepts.
    Edit(FileChange),
    /// The same for a tool that stands for an edit of each of its files. Those pass hooks and rules as edits.
    Edits(FileEdits),
    Run(Box<dyn Action>),
}

impl Prepared {
    /// For a tool whose work is one future, and whose approval needs no preview.
    pub fn run<F, R>(title: impl Into<String>, effects: Vec<Effect>, run: F) -> Self
    where
        F: FnOnce(Call) -> R + Send + Sync + 'static,
        R: Future<Output = anyhow::Result<Output>> + Send + 'static,
    {
        Self { title: title.into(), effects, work: Work::Run(Box::new(Closure(run))) }
    }

    /// For a tool without effects, whose answer is known already.
    pub fn ready(title: impl Into<String>, output: Output) -> Self {
        Self::run(title, Vec::new(), |_| async { Ok(output) })
    }
}

#[async_trait]
pub trait Action: Send + Sync {
    /// What an approval shows, if the title is not enough.
    fn preview(&self) -> Option<Preview> {
        None
    }

    /// The model's own, unverified description of the call.
    fn description(&self) -> Option<&str> {
        None
    }

    /// Once `call.cancel` fires it has half a second to return what it has. Then it is dropped.
    async fn run(self: Box<Self>, permit: Permit, call: Call) -> anyhow::Result<Output>;

    /// Settings that apply for the rest of the turn, once the call is allowed.
    fn overrides(&self) -> Option<SkillOverrides> {
        None
    }

    /// A way to see what it would change without changing anything.
    fn try_run(&self) -> Option<&dyn TryRun> {
        None
    }
}

#[async_trait]
pub trait TryRun: Send + Sync {
    async fn try_first_run(&self, call: Call) -> anyhow::Result<(Output, TriedChanges)>;
}

struct Closure<F>(F);

#[async_trait]
impl<F, R> Action for Closure<F>
where
    F: FnOnce(Call) -> R + Send + Sync + 'static,
    R: Future<Output = anyhow::Result<Output>> + Send + 'static,
{
    async fn run(self: Box<Self>, _permit: Permit, call: Call) -> anyhow::Result<Output> {
        self.0(call).await
    }
}

/// What a running call is given.
#[derive(Clone)]
pub struct Call {
    pub cancel: CancellationToken,
    pub turn: Seq,
    /// Where this call's whole output may be kept. Neither the file nor its folder need exist yet.
    pub blob: PathBuf,
    pub context: Arc<dyn ToolContext>,
}

/// What a tool can ask of the agent while it runs. It may be kept after the call has ended.
#[async_trait]
pub trait ToolContext: Send + Sync {
    /// Shows output while the call runs. The text must be sanitised.
    fn show(&self, text: String);

    /// `None` if there is nobody to ask.
    async fn ask(&self, question: Question) -> Option<Answer>;

    /// Like [`ask`](Self::ask), but the question stays open if the turn is interrupted. For background jobs.
    async fn ask_across_turns(&self, question: Question) -> Option<Answer>;

    /// Tells the user, and not the model.
    async fn warn(&self, text: String);

    /// Submits changes that were made elsewhere for the permission check, review and writing.
    async fn propose(&self, proposal: Proposal) -> anyhow::Result<Proposed>;

    /// Queues input for the agent's next step, and wakes the agent if it is idle.
    fn notify(&self, input: Input);

    /// Counts a request that the tool made of a model.
    fn record_request(&self, metrics: RequestMetrics);

    fn set_mode(&self, mode: Mode);

    fn status(&self) -> Arc<Status>;

    /// The names of the tools on offer.
    async fn tools(&self) -> Vec<String>;
}

/// A checkout that agents work in.
#[derive(Clone)]
pub struct Checkout {
    pub paths: Arc<Paths>,
    pub checkpoints: Arc<Checkpoints>,
    /// It is an agent's own worktree. Its changes are reviewed when they are merged, not after each command.
    pub is_isolated: bool,
}

pub struct Proposal {
    pub title: String,
    pub changes: Vec<FileChange>,
    pub checkout: Checkout,
}

pub struct Proposed {
    pub output: Output,
    pub decision: Option<Decision>,
}

#[derive(Clone, Debug)]
pub struct Output {
    pub outcome: Outcome,
    /// For the model.
    pub text: String,
    pub view: ToolView,
    pub images: Vec<Image>,
    /// Set if the tool itself put its whole output in [`Call::blob`].
    pub blob: Option<PathBuf>,
    pub seen: Vec<SeenFile>,
}

impl Output {
    /// A success. `summary` is the line that the user sees.
    pub fn new(summary: impl Into<String>, text: impl Into<String>) -> Self {
        let view = ToolView::Text { summary: summary.into() };
        Self { outcome: Outcome::Done, text: text.into(), view, images: Vec::new(), blob: None, seen: Vec::new() }
    }

    /// A result that is its own summary.
    pub fn plain(outcome: Outcome, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { outcome, ..Self::new(text::one_line(&text, 200), text) }
    }
}

/// Describes a tool whose arguments are `A`. The doc comments of its fields are written for the model.
pub fn spec_of<A: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let settings = schemars::generate::SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(schemars::transform::RecursiveTransform(simplify)).into_generator();
    let mut schema = generator.into_root_schema_for::<A>();
    schema.remove("description");
    schema.ensure_object().entry("properties").or_insert_with(|| Map::new().into());
    ToolSpec { name: name.to_owned(), description: description.to_owned(), schema: schema.into(), grammar: None }
}

/// Leaves the plain subset of JSON Schema that every service takes. An optional argument is simply not required.
fn simplify(schema: &mut schemars::Schema) {
    for key in ["title", "format", "default", "minimum"] {
        schema.remove(key);
    }
    for key in ["type", "enum"] {
        if let Some(Value::Array(options)) = schema.get_mut(key) {
            options.retain(|option| !option.is_null() && option != "null");
        }
    }
    if let Some(kind) = schema.get_mut("type")
        && let Some([only]) = kind.as_array().map(Vec::as_slice)
    {
        *kind = only.clone();
    }
}

/// Reads a call's arguments. A null counts as absent. Unknown ones have been reported by [`check_call`](super::check_call).
pub fn parse_arguments<A: DeserializeOwned>(arguments: &Arguments) -> anyhow::Result<A> {
    let given =
        arguments.iter().filter(|(_, value)| !value.is_null()).map(|(name, value)| (name.clone(), value.clone()));
    serde_path_to_error::deserialize(Value::Object(given.collect())).map_err(|error| {
        let problem = text::one_line(&error.to_string(), 300);
        anyhow::anyhow!("Invalid arguments: {problem}. Call the tool again with arguments that fit its schema.")
    })
}
