// The replies of the API, as far as the page uses them. docs/console-api.md describes them. Times are text.

import type * as rows from "./rows";

export interface TimeSpan {
  from: string;
  to: string;
}

export interface Progress {
  waiting: boolean;
  records: number;
  reached: string | null;
}

export type Trust = "complete" | "open" | "unused" | "sampled" | "missing" | "unknown" | "partial";

/** Account is what every answer says of itself. */
export interface Account {
  found?: string;
  coverage: string;
  trust: Trust;
  notes: string[];
  commands: string[];
}

export interface Coverage {
  records: number;
  matched: number;
  undecided: number;
  counted_until: string | null;
  uncounted: boolean;
  before_oldest: boolean;
  oldest: string | null;
  partial: boolean;
}

export interface Reply<Answer, Extra> extends Account {
  answer: Answer & { coverage: Coverage };
  extra: Extra;
}

/** Lead is the scope of a row's records. */
export interface Lead {
  filter: string;
  switch: string | null;
  span: TimeSpan | null;
}

export interface GroupValue {
  column: string;
  label: string;
  filter: string;
}

export interface Info {
  version: string;
  source: string | null;
  live: boolean;
  collectors: string[];
  columns: string[];
  outcomes: string[];
}

export interface FilterCheck {
  mistake: { before: string; word: string; message: string } | null;
  warnings: string[];
  typed: string;
  completions: { word: string; hint: string }[];
}

export interface Listed {
  listing: string;
  first: number;
  summaries: rows.Summary[];
}

export interface TailLine extends Account {
  answer: { records: rows.Packet[] };
  extra: Listed;
}

export interface Status {
  answer: { streams: rows.Stream[]; switches: rows.Switch[]; collectors: rows.Collector[] | null; unanswered: { collector: string }[] };
  problems: rows.Problem[];
  commands: string[];
}

interface SeriesExtra {
  step_ns: number;
  totals: { series: rows.Point[] };
  top: { top: rows.Group[] };
  groups: GroupValue[][];
  group_count: number;
}

interface ConnectionExtra {
  lead: Lead;
  step_ns: number;
  timeline: { intervals: rows.ConnectionInterval[] };
  segments: { segments: rows.Segment[] };
}

/** Questions are the calls that read stored records. */
export interface Questions {
  losses: Reply<{ switches: rows.Losses[]; closed_streams: rows.ClosedStream[]; problems: rows.Problem[] }, null>;
  series: Reply<{ series: rows.Point[] }, SeriesExtra>;
  bursts: Reply<{ bursts: rows.Burst[] }, { leads: Lead[]; groups: GroupValue[][][] | null }>;
  connections: Reply<{ connections: rows.Connection[] }, { leads: Lead[]; outcomes: Record<string, number> | null }>;
  connection: Reply<{ connections: rows.Connection[] }, ConnectionExtra | null>;
  drops: Reply<{ drops: rows.Drop[]; hops: rows.Hop[]; followed: number }, { leads: Lead[] }>;
  rdma: Reply<{ queue_pairs: rows.QueuePair[] }, { leads: Lead[] }>;
  records: Reply<{ records: rows.Packet[] }, Listed>;
}

export interface Calls extends Questions {
  info: Info;
  range: { range: TimeSpan | null; stored: TimeSpan | null };
  filter: FilterCheck;
  status: Status;
}
