// Generated from the Rust types by `node tests/dashboard/generate-types.js`. Do not edit.

export as namespace Api;

/**
 * What a browser may do.
 */
export type DeviceAccess = "session" | "full";
/**
 * An agent within a session. It is also the name shown to the user, and the stem of the agent's log file.
 */
export type AgentId = string;
export type AnnotatedEntry = {
  seq: number;
  at: string;
  changes?: ViewChange[];
  /**
   * One document for a plan, or one for each block of a reply. That of a block other than text is empty.
   */
  markdown?: MarkdownNode[][];
  /**
   * Comes with streamed text.
   */
  markdown_delta?: MarkdownDelta | null;
} & (
  | {
      type: "prefix";
      system: string;
      tools: ToolSpec[];
    }
  | {
      type: "configured";
      model: ModelName;
      effort: Effort | null;
      mode: Mode;
      /**
       * If the mode is `review`, nobody chose it.
       */
      review_by_default?: boolean;
    }
  | {
      type: "queued";
      input: Input;
      when: When;
    }
  | {
      type: "withdrawn";
      queued: number;
    }
  | {
      type: "turn_started";
    }
  | {
      type: "input";
      input: Input;
      queued?: number | null;
    }
  | ({
      type: "reply";
    } & Reply)
  | {
      type: "call_started";
      call: CallId;
      tool: string;
      title: string;
    }
  | {
      type: "changed";
      call: CallId;
      files: ChangedFile[];
    }
  | ({
      type: "result";
    } & CallResult)
  | ({
      type: "hook";
    } & HookRun)
  | {
      type: "turn_ended";
      end: TurnEnd;
    }
  | ({
      type: "aside";
    } & RequestMetrics)
  | {
      type: "retried";
      model: ModelName;
      cause: string;
      fallback: ModelName | null;
    }
  | {
      type: "pruned";
      before: number;
    }
  | {
      type: "compacted";
      keep_from: number;
      progress: string;
      summary: string;
    }
  | {
      type: "images_dropped";
    }
  | {
      type: "withheld";
      entries: number[];
      note: string;
    }
  | {
      type: "pinned";
      text: string;
    }
  | {
      type: "unpinned";
      text: string;
    }
  | {
      type: "goal";
      command: string | null;
    }
  | {
      type: "rewound";
      turn: number;
    }
  | ({
      type: "notice";
    } & Notice)
  | {
      type: "unknown";
    }
);
/**
 * What an event means, besides what it holds itself.
 */
export type ViewChange =
  | ({
      change: "notice";
    } & Notice)
  | {
      change: "todos";
      todos: Todo[];
    }
  | {
      change: "rewound";
      from: number;
    }
  | {
      change: "queue";
      prompts: QueuedPrompt[];
    };
export type Tone = "plain" | "good" | "warning" | "error";
export type WorkStatus = "pending" | "in_progress" | "completed";
export type MarkdownNode = string | MarkdownElement;
export type HtmlTag =
  | "a"
  | "blockquote"
  | "br"
  | "code"
  | "em"
  | "h3"
  | "h4"
  | "hr"
  | "li"
  | "ol"
  | "p"
  | "pre"
  | "s"
  | "span"
  | "strong"
  | "table"
  | "td"
  | "th"
  | "thead"
  | "tr"
  | "ul";
/**
 * How a delta changes the reply that is streaming.
 */
export type MarkdownDelta =
  | {
      action: "replace";
      finished: MarkdownNode[];
      unfinished: MarkdownNode[];
    }
  | {
      action: "append";
      text: string;
    };
/**
 * A model in full, as `provider/id`.
 */
export type ModelName = string;
/**
 * How hard a model is asked to reason.
 */
export type Effort = "none" | "low" | "medium" | "high" | "xhigh" | "max";
export type Mode =
  ("default" | "review" | "acceptEdits" | "sandboxed" | "plan" | "dontAsk" | "bypassPermissions") | "auto";
/**
 * Who an [`Input`] is from. Only `User` reaches the model unmarked, so nothing else can pass for the user.
 */
export type Source =
  | {
      from: "user";
    }
  | {
      from: "context";
      label: string;
    }
  | {
      from: "job";
      id: string;
    }
  | {
      from: "mail";
      sender: string;
      id: string;
    };
export type When = "after_turn" | "steer";
/**
 * Part of a reply. `opaque` is whatever the service wants back, such as a signature; only the dialect that
 * wrote it reads it, and only for the model that wrote it.
 */
export type Block =
  | {
      type: "text";
      text: string;
      opaque?: unknown;
    }
  | {
      type: "thinking";
      text: string;
      opaque?: unknown;
    }
  | ({
      type: "call";
    } & ToolCall);
/**
 * A tool call, unique within its agent's log.
 */
export type CallId = string;
/**
 * Why a reply ended.
 */
export type Stop = ("output_limit" | "refused" | "interrupted") | "finished" | "paused";
export type ChangeKind = "created" | "modified" | "deleted";
export type Outcome = ("done" | "failed" | "interrupted") | "denied";
/**
 * The few shapes in which front ends show a result, so that a new tool needs no change in any of them.
 */
export type ToolView =
  | {
      shape: "text";
      summary: string;
    }
  | {
      shape: "command";
      exit_code: number | null;
      /**
       * The code of a command that failed ahead of a pipe, as in `make | tail`, when the whole exited with 0.
       */
      failed_in_pipe?: number | null;
    }
  | {
      shape: "diff";
      files: FileDiff[];
    }
  | {
      shape: "checklist";
      todos: Todo[];
    };
export type LineKind = "context" | "removed" | "added";
export type Decision = "allowed" | "allowed_in_part" | "denied";
export type TurnEnd =
  | {
      reason: "done";
    }
  | {
      reason: "interrupted";
    }
  | {
      reason: "max_turns";
    }
  | {
      reason: "max_budget";
    }
  | {
      reason: "failed";
      message: string;
    };
/**
 * A request is pending until a response names it. One that passes its deadline gets a refusal written for it.
 */
export type MailMessage = {
  version: number;
  /**
   * A request is known by the id of its message.
   */
  id: string;
  at: string;
  from: AgentId;
  to: AgentId;
  text: string;
} & (
  | {
      type: "message";
    }
  | {
      type: "broadcast";
    }
  | {
      type: "request";
      matter: ApprovalSubject;
      deadline: string;
    }
  | {
      type: "response";
      matter: ApprovalSubject;
      request_id: string;
      approve: boolean;
    }
);
export type ApprovalSubject = "shutdown" | "plan" | "review";
export type RowAction =
  | ("edit_summary" | "dream")
  | {
      add_grant: {
        list: string;
      };
    }
  | {
      remove_grant: {
        grant: Grant;
      };
    }
  | {
      add_rule: {
        list: string;
      };
    }
  | {
      remove_rule: {
        list: string;
        rule: string;
      };
    }
  | {
      unpin: {
        text: string;
      };
    }
  | {
      choose_memory: {
        backend: string;
      };
    }
  | {
      edit_fact: {
        id: string;
      };
    }
  | {
      forget: {
        id: string;
      };
    }
  | {
      restore_fact: {
        id: string;
      };
    }
  | {
      revert_dream: {
        id: string;
      };
    }
  | {
      merge: {
        worktree: string;
      };
    }
  | {
      message_agent: {
        agent: AgentId;
      };
    }
  | {
      open_transcript: {
        agent: AgentId;
      };
    }
  | {
      open_terminal: {
        id: string;
      };
    }
  | {
      stop_agent: {
        agent: AgentId;
      };
    }
  | {
      reconnect_server: {
        name: string;
      };
    }
  | {
      sign_in: {
        name: string;
      };
    }
  | {
      stop_job: {
        id: string;
      };
    };
/**
 * Extra access that sandboxed commands are given.
 */
export type Grant =
  | {
      write: string;
    }
  | {
      read: string;
    }
  | {
      host: string;
    }
  | {
      hosts: {
        name: string;
        hosts: string[];
      };
    }
  | {
      port: number;
    };
export type Body =
  | {
      committed: Entry;
    }
  | {
      live: Live;
    };
export type Entry = {
  seq: number;
  at: string;
} & (
  | {
      type: "prefix";
      system: string;
      tools: ToolSpec[];
    }
  | {
      type: "configured";
      model: ModelName;
      effort: Effort | null;
      mode: Mode;
      /**
       * If the mode is `review`, nobody chose it.
       */
      review_by_default?: boolean;
    }
  | {
      type: "queued";
      input: Input;
      when: When;
    }
  | {
      type: "withdrawn";
      queued: number;
    }
  | {
      type: "turn_started";
    }
  | {
      type: "input";
      input: Input;
      queued?: number | null;
    }
  | ({
      type: "reply";
    } & Reply)
  | {
      type: "call_started";
      call: CallId;
      tool: string;
      title: string;
    }
  | {
      type: "changed";
      call: CallId;
      files: ChangedFile[];
    }
  | ({
      type: "result";
    } & CallResult)
  | ({
      type: "hook";
    } & HookRun)
  | {
      type: "turn_ended";
      end: TurnEnd;
    }
  | ({
      type: "aside";
    } & RequestMetrics)
  | {
      type: "retried";
      model: ModelName;
      cause: string;
      fallback: ModelName | null;
    }
  | {
      type: "pruned";
      before: number;
    }
  | {
      type: "compacted";
      keep_from: number;
      progress: string;
      summary: string;
    }
  | {
      type: "images_dropped";
    }
  | {
      type: "withheld";
      entries: number[];
      note: string;
    }
  | {
      type: "pinned";
      text: string;
    }
  | {
      type: "unpinned";
      text: string;
    }
  | {
      type: "goal";
      command: string | null;
    }
  | {
      type: "rewound";
      turn: number;
    }
  | ({
      type: "notice";
    } & Notice)
  | {
      type: "unknown";
    }
);
/**
 * A disposable preview or state. None of it is stored.
 */
export type Live =
  | {
      text: string;
    }
  | {
      thinking: string;
    }
  | "restarted"
  | {
      output: {
        call: CallId;
        text: string;
      };
    }
  | {
      activity: Activity;
    }
  | {
      status: Status;
    }
  | {
      asked: Ask;
    }
  | {
      settled: number;
    }
  | {
      notice: Notice;
    }
  | {
      alert: string;
    }
  | {
      tasks: Task[];
    }
  | {
      jobs: RunningJob[];
    }
  | "caught_up";
export type Activity =
  | ("working" | "compacting")
  | "idle"
  | "thinking"
  | {
      drafting: {
        tool: string;
      };
    }
  | {
      retrying: {
        until: string;
        cause: string;
      };
    };
/**
 * How far commands are confined.
 */
export type Confinement = ("container" | "none") | "full" | "partial";
/**
 * Any question can be answered with [`Answer::Deny`].
 */
export type Question =
  | ({
      kind: "approval";
    } & Approval)
  | {
      kind: "plan";
      plan: string;
    }
  | {
      kind: "choices";
      choices: Choice[];
    }
  | {
      kind: "blocked";
      command: string;
      what: string;
      grant: Grant | null;
      then: AfterGrant;
    };
/**
 * Exactly what will happen.
 */
export type Preview =
  | {
      shape: "text";
      text: string;
    }
  | {
      shape: "command";
      command: string;
      cwd: string;
    }
  | {
      shape: "changes";
      files: FileDiff[];
      /**
       * For each file, its proposed text, if the user may edit that.
       */
      proposals: (string | null)[];
      /**
       * For each file, the group with which it is taken or left, if any.
       */
      groups: (string | null)[];
      /**
       * What a tried command printed.
       */
      output: string | null;
    };
/**
 * What becomes of a blocked command if the user says yes.
 */
export type AfterGrant = "continues" | "runs_again" | "next_command";
/**
 * The body of the released route.
 */
export type LiveCommand =
  | {
      command: "submit";
      agent: AgentId;
      text: string;
      when: When;
    }
  | {
      command: "withdraw";
      agent: AgentId;
      queued: number;
    }
  | {
      command: "interrupt";
      agent: AgentId;
    }
  | {
      command: "answer";
      ask: number;
      answer: Answer;
    }
  | {
      command: "mode";
      mode: Mode;
    };
export type Answer =
  | ({
      answer: "allow";
    } & Consent)
  | {
      answer: "deny";
      comment: string | null;
    }
  | {
      answer: "try";
    }
  | {
      answer: "revise";
      file: number;
      text: string;
    }
  | {
      answer: "rewrite";
      input: {
        [k: string]: unknown;
      };
    }
  | {
      answer: "plan";
      plan: string;
      mode: Mode;
    }
  | {
      answer: "chosen";
      answers: string[][];
    }
  | {
      answer: "grant";
      always: boolean;
    }
  | {
      answer: "unconfined";
    };
/**
 * Requests start in the order in which they are sent. One that has nothing to return gets `Done`.
 */
export type Request =
  | ("branch" | "inventory" | "models")
  | {
      open: {
        opening: SessionTarget;
        project: ProjectSpec | null;
      };
    }
  | {
      sessions_in: string | null;
    }
  | {
      archive: ArchiveRequest;
    }
  | {
      switch: SessionTarget;
    }
  | {
      add_folder: string;
    }
  | {
      join: {
        id: string;
        role: ClientRole;
      };
    }
  | "info"
  | "keep"
  | {
      alert: string;
    }
  | {
      pairing: PairingRequest;
    }
  | {
      limited: Request;
    }
  | "leave"
  | "end"
  | {
      submit: {
        agent: AgentId;
        input: Input;
        when: When;
      };
    }
  | {
      attach: string;
    }
  | {
      withdraw: {
        agent: AgentId;
        queued: number;
      };
    }
  | {
      answer: {
        ask: number;
        answer: Answer;
      };
    }
  | {
      interrupt: {
        agent: AgentId;
      };
    }
  | "wait_until_idle"
  | {
      set_model: string;
    }
  | {
      set_effort: Effort | null;
    }
  | {
      set_mode: Mode;
    }
  | {
      compact: {
        focus: string | null;
      };
    }
  | {
      pin: {
        text: string;
      };
    }
  | {
      rewind: {
        turn: number;
      };
    }
  | {
      shell: {
        command: string;
      };
    }
  | {
      merge: {
        worktree: string | null;
      };
    }
  | "background"
  | {
      set_goal: string | null;
    }
  | "goal"
  | {
      terminal: {
        job: string | null;
        after: number;
      };
    }
  | {
      type: {
        job: string;
        key: TerminalKey;
      };
    }
  | "renew_budget"
  | {
      rename: string;
    }
  | {
      save_setting: {
        key: string;
        value: string;
      };
    }
  | {
      side_question: string;
    }
  | {
      changes: DiffScope;
    }
  | {
      compare: string;
    }
  | {
      plan_restore: Restore;
    }
  | {
      restore: {
        restore: Restore;
        leave_out: string[];
      };
    }
  | {
      report: ReportKind;
    }
  | {
      row_action: {
        act: RowAction;
        text: string | null;
      };
    }
  | "status_line"
  | "sessions"
  | "recent_sessions"
  | "files"
  | "commands"
  | {
      picture: {
        base64: string;
      };
    };
/**
 * Which session to open.
 */
export type SessionTarget =
  | "New"
  | {
      Resume: string;
    }
  | {
      Fork: string;
    };
/**
 * A project is named by [`ProjectFolder::id`], and `None` stands for all.
 */
export type ArchiveRequest =
  | ("projects" | "settings")
  | {
      sessions: {
        project: string | null;
        search: string;
        skip: number;
      };
    }
  | {
      session: {
        project: string;
        id: string;
      };
    }
  | {
      log: {
        project: string;
        id: string;
        agent: AgentId;
        after: number;
      };
    }
  | {
      team: {
        project: string;
        id: string;
      };
    }
  | {
      tasks: {
        project: string;
      };
    }
  | {
      overview: {
        project: string | null;
        since: string | null;
        until: string | null;
      };
    }
  | {
      start: {
        project: string;
        target: SessionTarget;
      };
    }
  | "memory"
  | {
      amend_memory: {
        act: RowAction;
        text: string | null;
      };
    };
export type ClientRole = "Holder" | "Visitor";
export type PairingRequest =
  | {
      offer: DeviceAccess;
    }
  | "next_device"
  | {
      decide: boolean;
    };
export type TerminalKey =
  | {
      Text: string;
    }
  | {
      Named: string;
    };
/**
 * Which recorded changes to show.
 */
export type DiffScope = "Session" | "Turn";
export type Restore =
  | "Undo"
  | "UndoWithGit"
  | "Redo"
  | {
      Since: {
        turn: number;
      };
    }
  | {
      Part: {
        extent: DiffScope;
        shown: FileDiff;
        hunk: number | null;
      };
    };
export type ReportKind =
  | "Agents"
  | "Config"
  | "Context"
  | "Cost"
  | "Doctor"
  | "Hooks"
  | "Jobs"
  | "Mcp"
  | "Memory"
  | "Permissions"
  | "Sandbox"
  | "Skills"
  | "Status"
  | "Tasks";
export type Response =
  | {
      done: null;
    }
  | {
      text: string;
    }
  | {
      session: SessionInfo;
    }
  | {
      sessions: SessionSummary[];
    }
  | {
      changes: FileDiff[];
    }
  | {
      compared: Compared;
    }
  | {
      restore: RestorePlan;
    }
  | {
      report: Report;
    }
  | {
      branch: string | null;
    }
  | {
      files: string[];
    }
  | {
      models: ModelChoice[];
    }
  | {
      inventory: Inventory;
    }
  | {
      commands: CustomCommand[];
    }
  | {
      picture: Image;
    }
  | {
      terminal: TerminalScreen;
    }
  | {
      candidate: Candidate;
    }
  | {
      projects: ProjectFolder[];
    }
  | {
      session_page: SessionPage;
    }
  | {
      archived_session: ArchivedSession;
    }
  | {
      log_page: LogPage;
    }
  | {
      team: TeamRecord;
    }
  | {
      task_board: TaskBoard;
    }
  | {
      overview: Overview;
    }
  | {
      settings: SettingsPage;
    };
export type ToolKind =
  ("read" | "search" | "edit" | "execute" | "fetch" | "delegate" | "todos" | "question" | "other") | "plan" | "answer";
export type SessionState = "waiting" | "working" | "idle" | "closed";
export type Rendered =
  | {
      lines: [number, number, Token][][];
    }
  | {
      diagram: string;
    };
export type Token =
  "comment" | "keyword" | "string" | "constant" | "function" | "type" | "property" | "operator" | "added" | "removed";

/**
 * The bodies that the routes under `/api` send and take.
 */
export interface Routes {
  about: About;
  sessions: SessionPage;
  session: ArchivedSession;
  log: AnnotatedLogPage;
  team: TeamRecord;
  overview: Overview;
  tasks: TaskBoard;
  memory: Report;
  memory_update: MemoryUpdate;
  settings: SettingsPage;
  live_hello: Hello;
  live_event: AnnotatedEvent;
  live_command: LiveCommand;
  request: Request;
  response: Response;
  running: LiveSession;
  rendered: Rendered;
}
export interface About {
  version: string;
  /**
   * Whether there is a running session to follow.
   */
  live: boolean;
  /**
   * The id of that session.
   */
  session: string | null;
  access: DeviceAccess;
  today: string;
  projects: ProjectFolder[];
}
export interface ProjectFolder {
  id: string;
  name: string;
  /**
   * It is the one that longrein was started in.
   */
  current: boolean;
}
export interface SessionPage {
  sessions: ArchivedSession[];
  total: number;
}
export interface ArchivedSession {
  id: string;
  /**
   * What the user named it, or else the start of the first prompt.
   */
  title: string;
  /**
   * The start of each prompt, to search in. Only the recent sessions of a list have them.
   */
  prompts?: string[];
  cwd: string;
  created: string;
  updated: string;
  /**
   * Why it cannot be opened, if it cannot.
   */
  damage: string | null;
  project: ProjectFolder;
  /**
   * What each agent spent. That of a fork counts from the fork on.
   */
  agents: AgentSpend[];
  excerpt: string | null;
  is_fork: boolean;
}
export interface AgentSpend {
  name: AgentId;
  spend: Spend;
}
/**
 * A running total of [`RequestMetrics`].
 */
export interface Spend {
  usage: Usage;
  /**
   * The sum of the known prices.
   */
  priced_usd: number;
  /**
   * Requests whose price is unknown, and so missing from `priced_usd`.
   */
  unpriced: number;
}
/**
 * Token counts. The four kinds do not overlap.
 */
export interface Usage {
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
}
export interface AnnotatedLogPage {
  entries: AnnotatedEntry[];
  more: boolean;
}
export interface Notice {
  tone: Tone;
  text: string;
}
export interface Todo {
  content: string;
  status: WorkStatus;
}
export interface QueuedPrompt {
  seq: number;
  text: string;
}
export interface MarkdownElement {
  tag: HtmlTag;
  href?: string | null;
  /**
   * The first number of an ordered list.
   */
  start?: number | null;
  /**
   * The word after a fence.
   */
  language?: string | null;
  children: MarkdownNode[];
}
export interface ToolSpec {
  name: string;
  description: string;
  /**
   * A JSON Schema whose top level is an object.
   */
  schema: {
    [k: string]: unknown;
  };
  /**
   * For a tool with the one argument [`Self::FREEFORM_ARGUMENT`]: a Lark grammar of that text. A service that has
   * custom tools lets the model write it bare, without JSON around it.
   */
  grammar?: string | null;
}
/**
 * Something said to an agent.
 */
export interface Input {
  source: Source;
  text: string;
  images?: Image[];
  /**
   * The parts of `text` that the user pasted, in order.
   */
  pasted?: string[];
}
/**
 * A picture that was checked and scaled on entry.
 */
export interface Image {
  media_type: string;
  base64: string;
  width: number;
  height: number;
}
/**
 * One complete, or interrupted, answer of a model.
 */
export interface Reply {
  blocks: Block[];
  stop: Stop;
  model: ModelName;
  usage: Usage;
  /**
   * `None` when the price is unknown, which is not the same as free.
   */
  cost_usd: number | null;
  first_token_ms: number | null;
  duration_ms: number;
}
export interface ToolCall {
  id: CallId;
  name: string;
  /**
   * Empty when the arguments were unusable, so that the call can always be replayed.
   */
  input: {
    [k: string]: unknown;
  };
  /**
   * Why the arguments were unusable. Such a call never runs.
   */
  malformed?: string | null;
  opaque?: unknown;
}
/**
 * One file that a call changed, as recorded for undo.
 */
export interface ChangedFile {
  path: string;
  kind: ChangeKind;
}
export interface CallResult {
  call: CallId;
  tool: string;
  outcome: Outcome;
  /**
   * What the model is told.
   */
  text: string;
  images?: Image[];
  view: ToolView;
  /**
   * The whole output on disk, when `text` is only part of it.
   */
  blob?: string | null;
  /**
   * The files whose content the model knows from this call.
   */
  seen?: SeenFile[];
  /**
   * What the user said, if the call was put to them.
   */
  decision?: Decision | null;
  duration_ms: number;
}
export interface FileDiff {
  /**
   * Relative to the workspace if inside it, otherwise absolute.
   */
  path: string;
  kind: ChangeKind;
  /**
   * What hunks cannot show: "mode 644 → 755", "binary, 3 KB", "link to x".
   */
  notes?: string[];
  /**
   * Without hunks, the change is taken whole or not at all.
   */
  hunks: Hunk[];
  added: number;
  removed: number;
  /**
   * What a language server finds wrong after the change, and did not before.
   */
  errors?: string[];
}
export interface Hunk {
  /**
   * The numbers, from 1, that the first old and the first new line have.
   */
  old_start: number;
  new_start: number;
  /**
   * Shared, since the review, the log and each pane hold the same diff.
   */
  lines: DiffLine[];
}
export interface DiffLine {
  kind: LineKind;
  /**
   * Decoded, with its line ending if it has one. Not sanitised.
   */
  text: string;
  /**
   * Byte ranges of the words that changed.
   */
  changed?: [number, number][];
}
/**
 * What an agent knows of one file. Kept in the log, so that a stale write is also caught after resume.
 */
export interface SeenFile {
  /**
   * With links resolved.
   */
  path: string;
  /**
   * Of the file's whole content at the time.
   */
  hash: string;
  /**
   * The lines that were shown in full, counting from 0, each range without its end.
   */
  shown: [number, number][];
  total_lines: number;
}
export interface HookRun {
  event: string;
  command: string;
  outcome: Outcome;
  output: string;
  duration_ms: number;
}
/**
 * What one model request used and took.
 */
export interface RequestMetrics {
  model: ModelName;
  usage: Usage;
  /**
   * `None` when the price is unknown, which is not the same as free.
   */
  cost_usd: number | null;
  first_token_ms: number | null;
  duration_ms: number;
}
export interface TeamRecord {
  roster: RosterEntry[];
  letters: MailMessage[];
}
/**
 * All that it takes to start an agent, or start it again.
 */
export interface RosterEntry {
  name: AgentId;
  parent: AgentId;
  agent_type: string;
  role: string | null;
  prompt: string;
  since: string;
  /**
   * It lives on after its first answer.
   */
  teammate: boolean;
  /**
   * It can change nothing until its parent has approved a plan.
   */
  needs_plan: boolean;
  /**
   * The name of the worktree that it was given to work in.
   */
  worktree: string | null;
  /**
   * The model that its parent chose for it.
   */
  model?: string | null;
}
export interface Overview {
  sessions: number;
  damaged: number;
  totals: Statistics;
  /**
   * By status.
   */
  tasks: Counts;
  days: {
    [k: string]: {
      [k: string]: Spend;
    };
  };
  projects: {
    [k: string]: Spend;
  };
}
export interface Statistics {
  models: {
    [k: string]: ModelStatistics;
  };
  tools: {
    [k: string]: ToolStatistics;
  };
  /**
   * By what the user decided.
   */
  approvals: Counts;
  /**
   * The lead's turns, by how they ended.
   */
  turns: Counts;
  /**
   * Those of sub-agents and teammates.
   */
  delegated_turns: Counts;
}
export interface ModelStatistics {
  spend: Spend;
  duration: Histogram;
  first_token: Histogram;
  retries: number;
  failovers: number;
}
export interface Histogram {
  /**
   * For each of [`Self::BOUNDS_MS`], how many took no longer.
   *
   * @minItems 14
   * @maxItems 14
   */
  within: [
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
    number,
  ];
  count: number;
  sum_ms: number;
}
export interface ToolStatistics {
  outcomes: Counts;
  /**
   * Of the calls that were not denied.
   */
  duration: Histogram;
}
export interface Counts {
  [k: string]: number;
}
export interface TaskBoard {
  tasks: Task[];
  damaged: string[];
  /**
   * The last sessions in which more than one agent worked.
   */
  teams: ArchivedSession[];
}
/**
 * Its JSON is released: fields may be added, never renamed.
 */
export interface Task {
  id: string;
  subject: string;
  description: string;
  status: WorkStatus;
  owner: string | null;
  /**
   * Those of `depends_on` that are not completed yet.
   */
  blockedBy: string[];
  dependsOn: string[];
  worktree: string | null;
}
export interface Report {
  title: string;
  rows: Row[];
  /**
   * Shown in place of rows when there are none: how to get some.
   */
  empty: string;
}
export interface Row {
  /**
   * A heading, shown where it differs from that of the row before.
   */
  section: string;
  label: string;
  value: string;
  tone: Tone;
  /**
   * Drawn as a bar, from 0 to 1.
   */
  share: number | null;
  /**
   * Longer text, shown when the row is opened.
   */
  detail: string | null;
  offers: RowOption[];
}
/**
 * Something that the user can do with a row.
 */
export interface RowOption {
  key: string;
  label: string;
  /**
   * If set, the user first edits this text, and the result goes with the action.
   */
  draft: string | null;
  act: RowAction;
}
export interface MemoryUpdate {
  act: RowAction;
  /**
   * The option's draft, as the user left it.
   */
  text: string | null;
}
export interface SettingsPage {
  settings: SettingRow[];
  /**
   * How many grants wait for the folder to be trusted.
   */
  untrusted: number;
}
export interface SettingRow {
  key: string;
  value: unknown;
  source: string;
}
/**
 * The first line of the stream.
 */
export interface Hello {
  session: string;
  modes: Mode[];
  /**
   * The mode to go on in once a plan is approved.
   */
  default_mode: Mode;
}
/**
 * Each later line.
 */
export interface AnnotatedEvent {
  agent: AgentId;
  body: Body;
  changes?: ViewChange[];
  /**
   * One document for a plan, or one for each block of a reply. That of a block other than text is empty.
   */
  markdown?: MarkdownNode[][];
  /**
   * Comes with streamed text.
   */
  markdown_delta?: MarkdownDelta | null;
}
/**
 * What a status line shows of one agent.
 */
export interface Status {
  /**
   * The model in use, which is a fallback during an outage.
   */
  model: ModelName;
  effort: Effort | null;
  mode: Mode;
  confinement: Confinement;
  context_used: number;
  context_window: number;
  /**
   * Of the whole session, children included.
   */
  spend: Spend;
  /**
   * What its kind of agent is shown in, as that names it.
   */
  colour?: string | null;
}
export interface Ask {
  id: number;
  /**
   * The calls that wait for the answer. Several edits of one reply share a question.
   */
  calls: CallId[];
  question: Question;
}
export interface Approval {
  tool: string;
  title: string;
  preview: Preview;
  reasons: Reason[];
  /**
   * What "always" proposes to save. If empty, it is not offered.
   */
  rules: string[];
  /**
   * Why the call takes [`CONFIRMATION_WORD`] as well.
   */
  risk: string | null;
  can_try: boolean;
}
/**
 * Why a call is asked about.
 */
export interface Reason {
  text: string;
  /**
   * The bytes of the command that it is about.
   *
   * @minItems 2
   * @maxItems 2
   */
  span: [number, number] | null;
  /**
   * It warns of nothing: it describes the call, or says that no rule allows a command or a file of the workspace.
   */
  is_routine: boolean;
}
export interface Choice {
  question: string;
  options: ChoiceOption[];
  multiple: boolean;
}
export interface ChoiceOption {
  label: string;
  description: string;
}
/**
 * A command that goes on in the background.
 */
export interface RunningJob {
  id: string;
  /**
   * The start of the command, on one line.
   */
  title: string;
  /**
   * Where it listens on this machine.
   */
  ports: number[];
}
/**
 * The details of an approval. The default accepts everything, once.
 */
export interface Consent {
  rejected: Rejection[];
  /**
   * Allow rules to save.
   */
  rules: string[];
  /**
   * What the user typed for a high-risk call.
   */
  confirmation: string | null;
}
/**
 * Part of a reviewed change that the user did not take.
 */
export interface Rejection {
  /**
   * Index into the files that were shown.
   */
  file: number;
  /**
   * Index into that file's hunks; `None` is the whole file.
   */
  hunk: number | null;
  comment: string | null;
}
export interface ProjectSpec {
  cwd: string;
  /**
   * Further MCP servers, in the JSON of `--mcp-config`.
   */
  mcp_config: string;
}
/**
 * What does not change while a session is open.
 */
export interface SessionInfo {
  id: string;
  is_demo: boolean;
  /**
   * The modes that the user can cycle through. One that never prompts is included only if configured.
   */
  modes: Mode[];
  /**
   * The mode that a new session of the interface gets when none is set.
   */
  default_mode: Mode;
  cwd: string;
  root: string;
  home: string;
  max_turns: number;
  max_budget_usd: number | null;
  tools: ToolKinds;
}
/**
 * What a front end needs to know of the tools.
 */
export interface ToolKinds {
  [k: string]: ToolKind;
}
export interface SessionSummary {
  id: string;
  /**
   * What the user named it, or else the start of the first prompt.
   */
  title: string;
  /**
   * The start of each prompt, to search in. Only the recent sessions of a list have them.
   */
  prompts?: string[];
  cwd: string;
  created: string;
  updated: string;
  /**
   * Why it cannot be opened, if it cannot.
   */
  damage: string | null;
}
/**
 * The files of a checkout against a commit.
 */
export interface Compared {
  /**
   * The commit, in words.
   */
  base: string;
  files: FileDiff[];
}
/**
 * What a [`Restore`] would do, or did.
 */
export interface RestorePlan {
  /**
   * The earliest turn that it takes back. A redo, and the revert of a part, have none.
   */
  turn: number | null;
  files: RestoredFile[];
  /**
   * Changes that were not recorded, and so stay, each with its reason.
   */
  not_covered: string[];
  /**
   * Says that the changes belong to another branch than the one that is checked out.
   */
  other_branch: string | null;
}
export interface RestoredFile {
  /**
   * From the file as it is to the file as it will be.
   */
  diff: FileDiff;
  /**
   * It changed while a command ran, so the change could be the user's own.
   */
  uncertain: boolean;
  /**
   * Why it cannot be restored. While such a file is included, nothing is restored.
   */
  conflict: string | null;
  /**
   * Why it is left out unless the user asks for it.
   */
  unselected: string | null;
}
export interface ModelChoice {
  name: ModelName;
  /**
   * Its window and prices, in a few words.
   */
  note: string;
  /**
   * Its provider has a key, or needs none.
   */
  ready: boolean;
}
/**
 * What a session has to work with.
 */
export interface Inventory {
  tools: string[];
  servers: ServerSummary[];
  commands: CustomCommand[];
  skills: string[];
  /**
   * Each kind's name and description.
   */
  agents: [string, string][];
  /**
   * Each one's name and folder.
   */
  plugins: [string, string][];
  output_style: string | null;
}
/**
 * An MCP server.
 */
export interface ServerSummary {
  name: string;
  /**
   * `connected`, `pending`, `needs-auth`, `failed` or `disabled`.
   */
  status: string;
  tools: string[];
}
/**
 * A slash command that comes from a skill or a server. Submitting `/name arguments` as a prompt runs it.
 */
export interface CustomCommand {
  name: string;
  description: string;
  argument_hint: string | null;
}
export interface TerminalScreen {
  job: string;
  title: string;
  /**
   * It rises with each change, from 1.
   */
  version: number;
  rows: string[];
  /**
   * The row and the column, unless it is hidden.
   *
   * @minItems 2
   * @maxItems 2
   */
  cursor: [number, number] | null;
  is_running: boolean;
}
/**
 * A device that has used a link, and waits for a yes.
 */
export interface Candidate {
  name: string;
  /**
   * The device shows the same digits.
   */
  code: string;
}
export interface LogPage {
  entries: Entry[];
  more: boolean;
}
/**
 * It is read by other versions too, so add fields with a default, and rename none.
 */
export interface LiveSession {
  id: string;
  title: string;
  cwd: string;
  /**
   * The id of its project in the archive.
   */
  project: string;
  state: SessionState;
  spend: Spend;
  process: number;
  /**
   * Not so for a run of a script or an editor.
   */
  takes_clients: boolean;
  /**
   * A terminal shows it, or a script or an editor runs it.
   */
  is_held: boolean;
}
