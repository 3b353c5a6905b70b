//! Every settings key, with its type and default. A key that is released keeps its name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::protocol::{Effort, HookGroup, Mode};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Without one, the default model of the first provider that has a key.
    pub model: Option<String>,
    pub fallback_models: Vec<String>,
    pub effort: Option<Effort>,
    /// Overrides the window of whichever model is in use.
    pub context_window: Option<u64>,
    pub stream_idle_seconds: u64,
    /// Model requests for one prompt. Unless it is set, it rises where something else bounds the work.
    pub max_turns: u32,
    pub max_budget_usd: Option<f64>,
    /// For one prompt.
    pub max_seconds: Option<u64>,
    /// Without one, it is worked out from the project's files.
    pub test_command: Option<String>,
    pub system_prompt: Option<String>,
    pub append_system_prompt: Option<String>,
    pub add_dirs: Vec<String>,
    /// Without one, dark or light by the terminal's background.
    pub theme: Option<String>,
    /// The name of a file in `output-styles`, whose text is added to the system prompt.
    pub output_style: Option<String>,
    /// Where `longrein models --refresh` gets prices, in the format of LiteLLM's list.
    pub catalog_url: Option<String>,
    /// Variables for commands, hooks and servers.
    pub env: BTreeMap<String, String>,
    /// Which of Claude Code's installed plugins are on, by `NAME@MARKETPLACE`.
    pub plugins: BTreeMap<String, bool>,
    pub attribution: AttributionSettings,
    pub mcp: McpSettings,
    pub sessions: SessionSettings,
    pub gateway: GatewaySettings,
    pub providers: BTreeMap<String, ProviderSettings>,
    /// Overrides of the model table, by `provider/id`.
    pub models: BTreeMap<String, ModelSettings>,
    pub permissions: PermissionSettings,
    pub sandbox: SandboxSettings,
    pub tools: ToolSettings,
    pub aids: AidSettings,
    /// Language servers by name. One with a built-in name replaces that one.
    pub lsp: BTreeMap<String, LspSettings>,
    pub search: SearchSettings,
    pub context: ContextSettings,
    pub checkpoints: CheckpointSettings,
    pub agents: AgentSettings,
    pub memory: MemorySettings,
    pub ui: UiSettings,
    /// The keys for an action, by the action's name.
    pub keys: BTreeMap<String, Vec<String>>,
    /// By event name.
    pub hooks: BTreeMap<String, Vec<HookGroup>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            model: None,
            fallback_models: Vec::new(),
            effort: None,
            context_window: None,
            stream_idle_seconds: 300,
            max_turns: 50,
            max_budget_usd: None,
            max_seconds: None,
            test_command: None,
            system_prompt: None,
            append_system_prompt: None,
            add_dirs: Vec::new(),
            theme: None,
            output_style: None,
            catalog_url: None,
            env: BTreeMap::new(),
            plugins: BTreeMap::new(),
            attribution: AttributionSettings::default(),
            mcp: McpSettings::default(),
            sessions: SessionSettings::default(),
            gateway: GatewaySettings::default(),
            providers: BTreeMap::new(),
            models: BTreeMap::new(),
            permissions: PermissionSettings::default(),
            sandbox: SandboxSettings::default(),
            tools: ToolSettings::default(),
            aids: AidSettings::default(),
            lsp: BTreeMap::new(),
            search: SearchSettings::default(),
            context: ContextSettings::default(),
            checkpoints: CheckpointSettings::default(),
            agents: AgentSettings::default(),
            memory: MemorySettings::default(),
            ui: UiSettings::default(),
            keys: BTreeMap::new(),
            hooks: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderSettings {
    pub dialect: Option<Dialect>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    /// A shell command that prints the key. It is run if no variable or file holds one.
    pub api_key_command: Option<String>,
    /// Used when this provider is chosen and no model is.
    pub default_model: Option<String>,
    /// `${NAME}` in a value is that variable.
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SessionSettings {
    /// A lost terminal detaches the session, and does not end it.
    pub keep_running: bool,
    /// How long a detached session with nothing to do stays open.
    pub idle_seconds: u64,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self { keep_running: false, idle_seconds: 3_600 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GatewaySettings {
    pub url: Option<String>,
    /// Where the page for devices is served, if not by the gateway.
    pub page_url: Option<String>,
}

/// The text that ends each commit message, and each description of a pull request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AttributionSettings {
    pub commit: Option<String>,
    pub pr: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// Servers of a project's `.mcp.json` that never start.
    pub disabled: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dialect {
    #[serde(alias = "anthropic")]
    Messages,
    #[serde(alias = "chat_completions", alias = "chat-completions")]
    Chat,
    Responses,
    Gemini,
}

/// Prices are in US dollars for a million tokens.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    pub context_window: Option<u64>,
    pub max_output: Option<u64>,
    pub images: Option<bool>,
    pub profile: Option<String>,
    /// False for a model whose server cannot pass it tools. They are then described in the system prompt.
    pub native_tools: Option<bool>,
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    pub cache_write_price: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PermissionSettings {
    /// Without one, `default`, or the mode that a resumed session was left in.
    pub mode: Option<Mode>,
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub read: PermissionLevel,
    pub write: PermissionLevel,
    pub exec: PermissionLevel,
    /// Paths that look secret but are not. Only the user's own settings can list them.
    pub secret_exceptions: Vec<String>,
}

impl Default for PermissionSettings {
    fn default() -> Self {
        Self {
            mode: None,
            allow: Vec::new(),
            ask: Vec::new(),
            deny: Vec::new(),
            read: PermissionLevel::Allow,
            write: PermissionLevel::Ask,
            exec: PermissionLevel::Ask,
            secret_exceptions: Vec::new(),
        }
    }
}

/// Ordered from loosest to strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PermissionLevel {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub runner: RunnerKind,
    /// Opens the whole network.
    pub network: bool,
    /// Hosts that commands may reach although the network is closed.
    pub hosts: Vec<String>,
    /// Ports of this machine's loopback that commands may reach.
    pub ports: Vec<u16>,
    pub writable: Vec<String>,
    /// Hidden `.env` files that commands may read.
    pub readable: Vec<String>,
    /// For the `docker` runner.
    pub image: Option<String>,
    /// Tries every command that would ask, and asks about its changes instead.
    pub try_first: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunnerKind {
    Direct,
    #[default]
    Os,
    /// What `Os` falls back to where namespaces are forbidden.
    Landlock,
    /// What `Os` means on macOS.
    Seatbelt,
    Docker,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ToolSettings {
    pub disabled: Vec<String>,
}

/// Each aid covers a weakness of today's models, and can be turned off. `docs/aids.md` names the weaknesses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AidSettings {
    pub apply_patch: bool,
    pub deferred_tools: bool,
    pub large_pages: bool,
    pub diagnostics: bool,
    pub project_overview: bool,
    pub mode_note: bool,
    pub change_notes: bool,
    pub test_reminder: bool,
    pub limit_warnings: bool,
    pub hand_over: bool,
    pub paste_marks: bool,
    pub call_repair: bool,
    pub text_calls: bool,
}

impl Default for AidSettings {
    fn default() -> Self {
        Self {
            apply_patch: true,
            deferred_tools: true,
            large_pages: true,
            diagnostics: true,
            project_overview: true,
            mode_note: true,
            change_notes: true,
            test_reminder: true,
            limit_warnings: true,
            hand_over: true,
            paste_marks: true,
            call_repair: true,
            text_calls: true,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LspSettings {
    /// The program and its arguments. Empty turns the server off.
    pub command: Vec<String>,
    /// Without any, those of the built-in server of the same name.
    pub extensions: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchSettings {
    pub service: SearchService,
    /// SearXNG's address, or another one for a keyed service.
    pub url: Option<String>,
    pub api_key_env: Option<String>,
}

impl SearchSettings {
    /// The variable that holds the key, if the service takes one.
    pub fn key_variable(&self) -> Option<&str> {
        self.api_key_env.as_deref().or(match self.service {
            SearchService::Searxng => None,
            SearchService::Brave => Some("BRAVE_API_KEY"),
            SearchService::Tavily => Some("TAVILY_API_KEY"),
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SearchService {
    #[default]
    Searxng,
    Brave,
    Tavily,
}

/// Context management features. Each can be turned off, since better models may not need it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContextSettings {
    pub prune: bool,
    pub summarize: bool,
    pub manual_compact: bool,
    pub todo_reminder: bool,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self { prune: true, summarize: true, manual_compact: true, todo_reminder: true }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CheckpointSettings {
    pub enabled: bool,
    pub max_file_mib: u64,
    pub max_total_mib: u64,
    pub max_age_days: u64,
    pub max_files: usize,
}

impl Default for CheckpointSettings {
    fn default() -> Self {
        Self { enabled: true, max_file_mib: 256, max_total_mib: 2048, max_age_days: 30, max_files: 200_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySettings {
    pub backend: MemoryBackend,
    /// For archives and digests. Facts stay.
    pub retention_days: u32,
    /// The user name that entries are stored under in a database. Defaults to the login name.
    pub user: Option<String>,
    /// An OpenAI-compatible service, for search by meaning.
    pub embeddings_url: Option<String>,
    pub embeddings_model: String,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            backend: MemoryBackend::Files,
            retention_days: 30,
            user: None,
            embeddings_url: None,
            embeddings_model: "text-embedding-3-small".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryBackend {
    Files,
    Postgres,
    Redis,
    Inmem,
    None,
}

impl MemoryBackend {
    pub const ALL: [Self; 5] = [Self::Files, Self::Postgres, Self::Redis, Self::Inmem, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Postgres => "postgres",
            Self::Redis => "redis",
            Self::Inmem => "inmem",
            Self::None => "none",
        }
    }

    /// Whether entries survive the process.
    pub fn is_persistent(self) -> bool {
        !matches!(self, Self::Inmem | Self::None)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UiSettings {
    pub vim: bool,
    pub mouse: bool,
    pub notifications: bool,
    /// A shell command whose output is shown below the status line.
    pub status_line: Option<String>,
}

impl Default for UiSettings {
    fn default() -> Self {
        Self { vim: false, mouse: true, notifications: true, status_line: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    pub runner: AgentRunner,
    /// The lead's own sub-agents are at depth 1.
    pub max_depth: usize,
    pub max_running: usize,
    /// In one session.
    pub max_total: usize,
    /// Model requests, and US dollars, for one prompt of one agent.
    pub max_turns: u32,
    pub max_budget_usd: f64,
    /// How long an idle teammate keeps running.
    pub idle_seconds: u64,
    pub request_timeout_seconds: u64,
    /// Whether a task that a teammate claims gets a worktree.
    pub worktrees: bool,
    /// A shell command that is run in each new worktree.
    pub worktree_setup: Option<String>,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            runner: AgentRunner::Local,
            max_depth: 3,
            max_running: 32,
            max_total: 500,
            max_turns: 100,
            max_budget_usd: 10.0,
            idle_seconds: 60,
            request_timeout_seconds: 600,
            worktrees: true,
            worktree_setup: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AgentRunner {
    Local,
    Docker,
}
