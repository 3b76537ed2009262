// The proxy's JSON, as far as the page reads it. docs/api.md describes every field.

type Login = { upstream: string; database: string; user: string };
type Key = Login & { fingerprint: string };
type Named = { fingerprint: string; query: string };
type Tagged = { application: string; tags: Record<string, string> };
type Covered = { started: string; taken: string; partial_causes: string[] };
type Totals = Record<"calls" | "rows" | "errors" | "total_ms" | "idle_in_transaction_ms", number>;
type Percentile = "p50_ms" | "p95_ms" | "p99_ms";

interface Statement extends Key, Totals, Record<Percentile | "mean_ms" | "min_ms" | "max_ms" | "stddev_ms" | "plan_ms", number> {
  query: string;
  truncated: boolean;
  recorded: number;
  shared_time_calls: number;
  errors_by_sqlstate: Record<string, number>;
  bytes_in: number;
  bytes_out: number;
  first_seen: string;
  last_seen: string;
  callers: (Tagged & { calls: number; total_ms: number })[];
  estimated: boolean;
  estimate: (Record<Percentile, [number, number]> & { caller_calls_margin: number }) | null;
  samples?: Sample[];
  explain?: string;
}
type Statements = Covered & { statements: Statement[]; other: Totals; totals: Totals; matched: number };
type Sample = Tagged & { time: string; ms: number; rows: number; sqlstate: string | null; pid: number | null; trace_id: string | null };
type Bucket = { from_ms: number; to_ms: number; calls: number };

interface Point extends Record<"seconds" | "calls" | "errors" | "total_ms" | "load", number> {
  time: string;
  load_by?: Record<string, number>;
}
type Chart = Covered & { points: Point[]; values?: { value: string; query?: string }[] };

interface Finding extends Key {
  kind: string;
  query: string;
  summary: string;
  parent_fingerprint: string | null;
  parent_query: string | null;
  first_seen?: string;
  last_seen?: string;
  route?: string | null;
  inferred?: boolean;
  body?: Named[];
}

interface Client {
  pid: number | null;
  client: string;
  database: string;
  user: string;
  application: string;
  state: string;
  transaction_ms: number | null;
}
type Connection = Client & { upstream: string; fingerprint: string | null; query: string | null; state_ms: number };
type Blocker = Client & { blocked_by: number | null; gone: boolean; statements: string[]; more_statements: boolean };

interface Incident {
  kind: string;
  upstream: string;
  started: string;
  ended: string | null;
  summary: string;
  waiting: number | null;
  blockers: Blocker[];
  victims: (Named & { database: string; connections: number })[];
  failed_logins: number | null;
  recovered: boolean | null;
}

interface Caller extends Record<"calls" | "errors" | "total_ms", number> {
  value: string;
  requests: number | null;
  calls_per_request: number | null;
  ms_per_request: number | null;
  inferred: boolean;
}
type Callers = Covered & { callers: Caller[]; estimated: boolean };

interface Transaction extends Login, Record<"count" | "rollbacks" | "round_trips" | "total_ms" | "idle_ms" | "mean_ms" | "p99_ms" | "max_ms", number> {
  statements: (Named & { calls: number })[];
  more_statements: boolean;
  callers: (Tagged & { count: number })[];
}
type Transactions = Covered & { transactions: Transaction[]; matched: number };

type Figures = Record<"calls" | "errors" | "total_ms" | "mean_ms" | "p50_ms", number>;
type Change = Named & { kind: string; regression: boolean; summary: string; before: Figures | null; after: Figures | null };
type Diff = Record<"before" | "after", Covered & { totals: Totals }> & { changes: Change[]; matched: number; regressions: number };

interface Status {
  version: string;
  io: string;
  ready: boolean;
  sample_rate: number;
  track: string;
  track_activity: boolean;
  tags: string[];
  history: { problem: string | null };
  proxies: { name: string; listen: string; upstream: string }[];
  taps: { name: string; interface: string; port: number; host: string | null; problem: string | null }[];
}
