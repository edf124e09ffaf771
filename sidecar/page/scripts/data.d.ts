// What src/page serializes, as far as the page reads it. The Rust structs have the meaning of each
// field.

/** In Unix seconds. */
interface Period {
  since: number;
  until: number;
}

interface Figures extends Period {
  subject: string | null;
  charted: string[];
  more_tags: number;
  pool_timeouts: number;
  fullest: { side: Side; hostgroup: number | null; seconds: number } | null;
  report: Summary;
  details: Details[];
}

interface Page extends Figures {
  chart: Chart;
  live: Live | null;
}

interface Live {
  top: Top;
  budgets: Check[];
  latest: number | null;
  kept: Period | null;
}

/** A saved page's data. Its first range is the whole. */
interface Archive {
  chart: Chart;
  ranges: [StoredRange, ...StoredRange[]];
  values: Packed[];
}

interface StoredRange extends Period {
  figures: Item;
}

type Item = string | number | boolean | null;
type Packed = string | Item[];
type Side = "mysql" | "postgresql";

/** `Report`, a name that the DOM has taken. */
interface Summary {
  summary: string;
  by: "tag" | "user" | "client" | "schema" | "digest";
  start: string;
  end: string;
  duration_seconds: number;
  proxies: number;
  events: number;
  hold_seconds: number;
  mean_connections: number;
  waiting_seconds: number;
  blocked_seconds: number;
  quality: { verdict: "sound" | "estimated" | "unusable" };
  warnings: string[];
  notes: string[];
  tags: Row[];
  without_setup_pin: { tags: { tag: string; hold_seconds: number }[] } | null;
  pools: Pool[];
  reservations: Reservations | null;
  findings: Finding[];
  hints: Hint[];
  lock_chains: Chain[];
  full_periods: number;
  full_pools: FullPool[];
}

interface Row {
  tag: string;
  hold_seconds: number;
  share: number;
  mean_connections: number;
  peak_connections: number;
  executing_seconds: number;
  idle_in_transaction_seconds: number;
  pinned_seconds: number;
  waiting_seconds: number;
  holds: number;
  hold_p50_seconds: number;
  hold_p99_seconds: number;
  hold_max_seconds: number;
  transactions: number;
  rollbacks: number;
  abandoned_transactions: number;
  reads: number;
  writes: number;
  pool_timeouts: number;
  lock_errors: number | null;
  blocked_seconds: number;
  blocking_seconds: number;
  rests_on: string | null;
}

interface Pool {
  proxy: string | null;
  side: Side;
  hostgroup: number;
  server: string;
  size: number | null;
  size_inferred: boolean;
  ran_full: boolean;
  mean_connections: number;
  peak_connections: number;
}

interface Reservations {
  hold_seconds: number;
  share: number;
  mean_connections: number;
  pool_size: number | null;
  transactions: number;
  rollbacks: number;
  refills: number;
  nested_statements: number;
  nested_seconds: number;
  nested_in: Record<string, number>;
  waiting_seconds: number;
  pool_timeouts: number;
}

interface Finding {
  kind: string;
  tag: string;
  tags: string[];
  title: string;
  evidence: string;
  statements: string[];
  connections_freed: number;
  takeover: string | null;
  caveat: string | null;
  fix: string;
  admin_statements: string[];
  risk: string | null;
}

interface Chain {
  evidence: string;
  proxy: string | null;
  side: Side;
  hostgroup: number | null;
  lock: string;
  table: string | null;
  measured: boolean;
  filled_pool: boolean;
  start: string;
  end: string;
  locked_seconds: number;
  root: Link;
  through: Link | null;
  victim: Link;
  victims: { tag: string; seconds: number }[];
}

interface Link {
  tag: string;
  session: number | null;
  statement: string | null;
}

interface Hint {
  title: string;
  evidence: string;
  advice: string;
}

interface FullPool {
  proxy: string | null;
  side: Side;
  hostgroup: number;
  start: string;
  end: string;
  duration_seconds: number;
  full_seconds: number;
  waiting_seconds: number;
  pool_timeouts: number;
  holders: Party[];
  waiters: Party[];
}

interface Party {
  tag: string;
  share: number;
}

interface Chart {
  start: number;
  step_seconds: number;
  columns: number;
  hostgroups: Hostgroup[];
}

interface Hostgroup {
  side: Side;
  hostgroup: number | null;
  limit: number | null;
  limit_inferred: boolean;
  full: number[];
  series: Series[];
}

interface Series {
  tag: string | null;
  held: number[];
  waiting: number[];
}

interface Details {
  tag: string;
  gaps: Gap[];
  pins: { cause: string; statement: string | null; seconds: number }[];
  transactions: Transaction[];
  statements: (Amount & { statement: string; nested_tag: string | null })[];
  nested: Nesting[];
  nested_in: Nesting[];
  worst_holds: WorstHold[];
  lock_chains: Chain[];
}

interface Amount {
  count: number;
  seconds: number;
  mean_seconds: number;
  max_seconds: number;
}

interface Gap extends Amount {
  summary: string;
  from: string | null;
  to: string | null;
}

interface Transaction {
  count: number;
  hold_seconds: number;
  idle_seconds: number;
  steps: Step[];
  further_statements: number;
  idle_at_end_seconds: number;
}

interface Step {
  statement: string;
  nested_tag: string | null;
  runs: number;
  most_runs: number;
  in_cycle: boolean;
  executing_seconds: number;
  idle_before_seconds: number;
}

interface Nesting {
  tag: string;
  statements: number;
  seconds: number;
}

interface WorstHold {
  start: string;
  hold_seconds: number;
  tag_seconds: number;
  waiting_seconds: number;
  proxy: string | null;
  hostgroup: number | null;
  server: string;
  session: number | null;
  client: string;
  user: string;
  trace_id: string | null;
  outcome: string | null;
  is_open: boolean;
  timeline: Line[];
}

type State = "executing" | "idle_in_transaction" | "pinned" | "folded" | "blocked" | "idle";

interface Line {
  offset_seconds: number;
  seconds: number;
  state: State;
  statement: string | null;
  nested_tag: string | null;
  errno: number | null;
  cause: string | null;
  folded_statements: number | null;
}

interface Top {
  at: string | null;
  connections: number;
  gone: string | null;
  warnings: string[];
  waiting_requests: number | null;
  hostgroups: PoolUse[];
  blockers: Blocker[];
  tags: Holder[];
  open_holds: number;
  holds: OpenHold[];
}

interface PoolUse {
  proxy: string | null;
  side: Side;
  hostgroup: number;
  connections: number;
  size: number | null;
}

interface Blocker extends OpenHold {
  blocked_connections: number;
  blocks: Blocker[];
}

interface Holder {
  tag: string;
  connections: number;
  in_transaction: number;
  pinned: number;
  running: number;
  blocked: number;
  oldest_seconds: number;
  recent_mean_connections: number;
}

interface OpenHold {
  tag: string;
  age_seconds: number;
  state: "executing" | "idle_in_transaction" | "pinned" | "idle";
  idle_seconds: number;
  running_seconds: number | null;
  pin_cause: string | null;
  lock: string | null;
  proxy: string | null;
  side: Side;
  server: string;
  is_direct: boolean;
  hostgroup: number | null;
  session: number;
  client: string | null;
  user: string | null;
  trace_id: string | null;
  last_statement: string | null;
  kill: string;
}

interface Check {
  tag: string;
  budget: "p99_hold" | "mean_connections" | "idle_share" | "untagged_share" | "present";
  limit: number;
  value: number;
  breached: boolean;
  reason: string | null;
}
