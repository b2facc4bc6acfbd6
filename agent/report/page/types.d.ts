// The page's data, as page_data.c writes it, and the shapes that the script makes of it.
// Times are nanoseconds from `focus`, except in the summary, which has them as text.

type Id = number | null;
/** Counts for each bin, where -N stands for N zeros. */
type PackedCounts = number[] | null;

interface Evidence {
  time?: string;
  provider?: string;
  event?: string;
  pid?: number;
  process?: string;
  fields?: object;
}
interface Firing {
  time: string | null;
  rule: string;
  reason: string;
  uncertain: boolean;
  evidence: Evidence[];
}
interface Session {
  first: string;
  last: string;
  history_seconds: number;
  events: number;
  lost: number;
  wrapped: boolean;
}
interface SpanKind {
  name: string;
  count: number;
  unfinished: number;
  median_ms: Id;
  p99_ms: Id;
  max_ms: number;
  total_ms: number;
}
interface SlowSpan {
  name: string;
  label: string;
  pid: Id;
  tid: Id;
  process: string;
  start: string;
  ms: number;
  ending: string;
}
interface ExceptionGroup {
  type: string;
  message: string;
  time: string;
  pid: Id;
  process: string;
  count: number;
  stack: string[] | null;
}
interface Failure {
  cause: string;
  detail: string;
  time: string;
  pid: Id;
  process: string;
}

interface Summary {
  id: string;
  host: string;
  kind: string;
  first: string;
  end: string;
  events: number;
  firings: Firing[];
  firing_count: number;
  warnings: string[];
  damaged: boolean;
  problems: string[];
  sessions: Record<string, Session | undefined>;
  both_from: string | null;
  processes: { pid: number; name: string; events: number }[];
  event_types: { name: string; events: number }[];
  spans: SpanKind[];
  slowest_spans: SlowSpan[];
  exceptions: ExceptionGroup[];
  exception_count: number;
  failures: Failure[];
}

interface EventType {
  name: string;
  session: string;
  count: number;
  is_plain: boolean;
}
interface Loss {
  from: number;
  to: number;
  session: string;
  where: string;
  count: number;
}
interface Metric {
  name: string;
  pid: Id;
  points: [number, number][];
}

interface PageData {
  version: string;
  summary: Summary;
  focus: string;
  has_firing: boolean;
  subject: Id;
  process_count: number;
  edges: number[];
  lanes: {
    pid: Id;
    name: string;
    kernel: PackedCounts;
    user: PackedCounts;
    cpu_us: PackedCounts;
    samples: PackedCounts;
  }[];
  subsystems: { name: string; counts: PackedCounts }[];
  metrics: Metric[];
  losses: Loss[];
  types: EventType[];
  texts: string[];
  stacks: number[][];
  rows: [number, number, number, number, number, string, number][];
  span_kinds: string[];
  span_count: number;
  moment_count: number;
  spans: [number, number, number, Id, Id, number, string][];
  moments: [number, string, Id, string, string][];
}

/** Running totals at each edge. */
type Series = Float64Array;
interface Lane {
  pid: Id;
  name: string;
  kernel?: Series;
  user?: Series;
  cpu?: Series;
  samples?: Series;
}
interface Span {
  start: number;
  end: number;
  kind: string;
  pid: Id;
  tid: Id;
  ending: string;
  label: string;
}
interface Moment {
  time: number;
  kind: string;
  pid: Id;
  title: string;
  text: string;
}
interface Row {
  time: number;
  type: EventType;
  pid: Id;
  tid: Id;
  process: string;
  fields: string;
  stack: number;
}
interface TimeRange {
  from: number;
  to: number;
}
interface Finding {
  tone: string;
  parts: Child[];
  target?: Detail;
}

/** What the tooltip says of a thing on the timeline. */
interface Detail {
  from: number;
  to: number;
  title: string;
  lines: string[];
  stack?: string[];
}

interface Brush {
  context: CanvasRenderingContext2D;
  colours: Record<string, string>;
  width: number;
  /** The plot's edges in pixels, and the times there. */
  left: number;
  right: number;
  from: number;
  to: number;
  x(time: number): number;
  time(x: number): number;
}

interface Track {
  label: string;
  height: number;
  isHeading?: boolean;
  /** Whose gaps and losses are shaded on it. */
  session?: string;
  pid?: Id;
  /** Returns its scale, if it has one. */
  paint?(brush: Brush, top: number): string | void;
  /** What is at a point; y counts from the track's top. */
  probe?(brush: Brush, x: number, y: number): Detail | undefined;
}

type Child = Node | string | false | null | undefined;
