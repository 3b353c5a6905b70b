// What the server sends, as src/protocol and src/host/archive serialise it.

type Child = Node | string | false | null | undefined | Child[];
type Page = (visit: Visit) => Promise<Child>;
/** `signal` fires when the user leaves the page. */
type Visit = { about: About; parts: string[]; query: URLSearchParams; signal: AbortSignal };
/** A range of UTF-8 bytes, without its end. */
type Span = [number, number];

type About = { version: string; live: boolean; today: string; projects: Project[] };
type Project = { id: string; name: string; current: boolean };
type Usage = { input: number; output: number; cache_read: number; cache_write: number };
type Spend = { usage: Usage; priced_usd: number; unpriced: number };
type Meter = {
  model: string;
  usage: Usage;
  cost_usd: number | null;
  first_token_ms: number | null;
  duration_ms: number;
};
type Tone = "plain" | "good" | "warning" | "error";
type Notice = { tone: Tone; text: string };
type WorkStatus = "pending" | "in_progress" | "completed";

type Session = {
  id: string;
  title: string;
  cwd: string;
  created: string;
  updated: string;
  damage: string | null;
  project: Project;
  agents: { name: string; spend: Spend }[];
  excerpt: string | null;
};

type Counts = Record<string, number>;
type Histogram = { count: number; sum_ms: number };
type Overview = {
  sessions: number;
  tasks: Counts;
  days: Record<string, Record<string, Spend>>;
  projects: Record<string, Spend>;
  totals: {
    models: Record<string, { spend: Spend; duration: Histogram; retries: number; failovers: number }>;
    tools: Record<string, { outcomes: Counts; duration: Histogram }>;
    approvals: Counts;
    turns: Counts;
    delegated_turns: Counts;
  };
};

type DiffLine = { kind: "context" | "removed" | "added"; text: string; changed?: Span[] };
type Hunk = { old_start: number; new_start: number; lines: DiffLine[] };
type FileDiff = { path: string; kind: string; notes?: string[]; hunks: Hunk[]; added: number; removed: number };

type Picture = { media_type: string; base64: string };
type Source = { from: "user" | "context" | "job" | "mail"; label?: string; id?: string; sender?: string };
type Input = { source: Source; text: string; images?: Picture[] };
type ToolCall = { type: "call"; id: string; name: string; input: Record<string, unknown> };
type Block = { type: "text" | "thinking"; text: string } | ToolCall;
type CallResult = {
  call: string;
  tool: string;
  outcome: "done" | "failed" | "denied" | "interrupted";
  text: string;
  images?: Picture[];
  blob?: string;
  decision?: string;
  duration_ms: number;
  view:
    | { shape: "text"; summary: string }
    | { shape: "command"; exit_code: number | null }
    | { shape: "diff"; files: FileDiff[] }
    | { shape: "checklist"; todos: { content: string; status: WorkStatus }[] };
};

/** The kinds that a page shows. Others are passed over. */
type Entry = { seq: number; at: string } & (
  | { type: "configured"; model: string; effort: string | null; mode: string }
  | { type: "queued"; input: Input; when: string }
  | { type: "withdrawn"; queued: number }
  | { type: "input"; input: Input; queued?: number }
  | ({ type: "reply"; blocks: Block[]; stop: string } & Meter)
  | ({ type: "aside" } & Meter)
  | { type: "call_started"; call: string; tool: string; title: string }
  | { type: "changed"; call: string; files: { path: string; kind: string }[] }
  | ({ type: "result" } & CallResult)
  | { type: "hook"; event: string; command: string; outcome: string; output: string }
  | { type: "turn_ended"; end: { reason: string; message?: string } }
  | { type: "retried"; model: string; cause: string; fallback: string | null }
  | { type: "compacted"; summary: string }
  | { type: "pinned"; text: string }
  | { type: "rewound"; turn: number }
  | ({ type: "notice" } & Notice)
);

type Changes = {
  shape: "changes";
  files: FileDiff[];
  proposals: (string | null)[];
  groups: (string | null)[];
  output: string | null;
};
type Approval = {
  kind: "approval";
  tool: string;
  title: string;
  preview: { shape: "text"; text: string } | { shape: "command"; command: string; cwd: string } | Changes;
  reasons: { text: string; span: Span | null }[];
  rules: string[];
  risk: string | null;
  can_try: boolean;
};
type Choice = { question: string; options: { label: string; description: string }[]; multiple: boolean };
type Blocked = {
  kind: "blocked";
  command: string;
  what: string;
  grant: Record<string, string | number | { name: string; hosts: string[] }> | null;
  then: "continues" | "runs_again" | "next_command";
};
type Ask = {
  id: number;
  calls: string[];
  question: Approval | Blocked | { kind: "plan"; plan: string } | { kind: "choices"; choices: Choice[] };
};
type Answer = { answer: string } & Record<string, unknown>;

type Status = { model: string; mode: string; context_used: number; context_window: number; spend: Spend };
type Activity = string | { drafting?: { tool: string }; retrying?: { cause: string } };
type Live =
  | "restarted"
  | "caught_up"
  | {
      text?: string;
      thinking?: string;
      output?: { call: string; text: string };
      activity?: Activity;
      status?: Status;
      asked?: Ask;
      settled?: number;
      notice?: Notice;
    };
type Hello = { session: string; modes: string[] };
type SessionEvent = { agent: string; body: { committed: Entry } | { live: Live } };

type Task = {
  id: string;
  subject: string;
  description: string;
  status: WorkStatus;
  owner: string | null;
  blockedBy: string[];
  dependsOn: string[];
  worktree: string | null;
};
type Letter = { at: string; from: string; to: string; type: string; text: string; matter?: string; approve?: boolean };
type Team = { roster: { name: string; agent_type: string; role: string | null; prompt: string }[]; letters: Letter[] };

type Offer = { label: string; draft: string | null; act: unknown };
type Row = { section: string; label: string; value: string; tone: Tone; detail: string | null; offers: Offer[] };
type Listing = { title: string; rows: Row[]; empty: string };
type Setting = { key: string; value: unknown; source: string };
