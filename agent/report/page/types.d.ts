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
  median_ms: number;
  p99_ms: number;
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
  tid: Id;
  process: string;
  count: number;
  stack: string[] | null;
}
/** An event that a finding rests on. */
interface Citation {
  time: string;
  seconds: Id;
  kind: string;
  name: string | null;
  pid: Id;
  tid: Id;
  stack: string | null;
}
interface Finding {
  kind: string;
  confidence: string;
  summary: string;
  details: string[];
  advice: string;
  evidence: Citation[];
}
interface Symptom {
  type: string;
  name: string;
  time: string;
  seconds: Id;
  unfinished: boolean;
  usual_seconds: Id;
  pid: Id;
  tid: Id;
  account: { state: string; phrase: string; seconds: number; share: number }[];
}
interface ThreadGroup {
  pid: number;
  count: number;
  threads: { tid: number; name: string | null }[];
  stack: number;
  state?: string;
  signal?: number;
  syscall?: string;
  wchan?: string;
  file?: string;
  owner?: number;
  progress?: string;
  cpu?: number;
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
  attachments: { name: string }[];
  findings: Finding[];
  missing: string[];
  symptom: Symptom | null;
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
  has_turns: boolean;
  incident: TimeRange & { request: number };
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
  names: string[];
  frames: [string, number][];
  stacks: [number, number][];
  samples: [number, number, number, number, number, Id, Id, number][];
  has_every_thread: boolean;
  call_sites: [number, number, Id, number][];
  thread_groups: ThreadGroup[];
  thread_count: number;
  rows: [number, number, number, number, number, string, number][];
  span_kinds: string[];
  span_count: number;
  moment_count: number;
  spans: [number, number, number, Id, Id, number, string, number, number, number, boolean][];
  moments: [number, string, Id, Id, string, string, number, number, boolean][];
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
  /** The number of the request that it is, or belongs to; else 0. */
  request: number;
  hasFailed: boolean;
  /** How many spans a request had, listed or not. */
  workCount: number;
}
interface Moment {
  time: number;
  kind: string;
  pid: Id;
  tid: Id;
  title: string;
  text: string;
  request: number;
  stack: number;
}
interface Row {
  time: number;
  type: EventType;
  pid: Id;
  tid: Id;
  process: string;
  fields: string;
  stack: number;
  /** A search's match that is no event has these. `alias` is what the page calls it elsewhere. */
  alias?: string;
  detail?: () => Detail;
}
interface TimeRange {
  from: number;
  to: number;
}
interface Frame {
  name: string;
  isOwn: boolean;
}
/** One or more like samples. CPU time is in nanoseconds. */
interface Sample extends TimeRange {
  count: number;
  cpu: number;
  stack: number;
  pid: Id;
  tid: Id;
  request: number;
}
interface SampleScope extends TimeRange {
  words: string;
  pid?: Id;
  takes?: (sample: Sample) => boolean;
}
interface CallNode {
  frame: Frame;
  count: number;
  cpu: number;
  cpuBefore: number;
  children: Map<string, CallNode>;
}
/** The lengths of a profile's range, and of the time before it: 0 for no comparison. */
interface ProfileTimes {
  length: number;
  before: number;
}
interface View extends TimeRange {
  selected?: Detail;
  request?: Span;
  /** Of the flame graph: incident, range, request or selection. */
  scope: string;
  flamePath: string[];
}

/** What the tooltip says of a thing on the timeline. */
interface Detail {
  from: number;
  to: number;
  title: string;
  lines: string[];
  stack?: Frame[];
  item?: Span | Moment | Row;
  span?: Span;
  request?: number;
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
  selectedBox?: [number, number, number, number];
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
