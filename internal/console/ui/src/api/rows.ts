// The rows of the commands' JSON, as far as the page uses them. A null is a figure that is unknown, or does not apply.

/** Fields are columns of records, by their names. */
export type Fields = Record<string, string | number | null>;

interface Sums {
  packets: number;
  bytes: number;
  bits_per_second: number;
  packets_per_second: number;
  max_latency_ns: number | null;
  max_queue_depth: number | null;
  dropped: number;
}

export type Group = Sums & Fields;

export type Point = Group & { time: string; missing: number | null; missing_at_least: number };

export interface Burst extends Omit<Sums, "packets_per_second"> {
  start: string;
  switch: string;
  out_port: number | null;
  in_port: number | null;
  missing: number | null;
  flows: { bytes: number }[];
}

export interface Connection {
  client: string;
  client_port: number;
  server: string;
  server_port: number;
  switch: string;
  outcome: string;
  start: string;
  duration_ns: number | null;
  packets: number;
  bytes: number;
  data_bits_per_second: number | null;
  rtt_ns: number | null;
  retransmissions: number;
  zero_windows: number;
  dropped: number;
  limit: string | null;
  missing: number | null;
}

export interface ConnectionInterval {
  time: string;
  segments: number;
  data_bits_per_second: number | null;
  rtt_ns: number | null;
  retransmissions: number;
  min_window: number | null;
  limit: string | null;
  missing: number | null;
}

export interface Segment {
  time: string;
  from: "client" | "server";
  relative_seq: number | null;
  relative_ack: number | null;
  payload_len: number;
  retransmission: boolean;
  rtt_ns: number | null;
}

export interface Drop extends Record<`uncertain_${string}`, number> {
  from: string;
  to: string;
  /** Only a drop inside a switch has a reason. */
  reason: string | null;
  packets: number;
  uncertain: number;
  first: string;
  last: string;
}

export interface Hop {
  packet: number;
  time: string;
  switch: string;
  in_port: number | null;
  out_port: number | null;
  src: string;
  dst: string;
  sport: number | null;
  dport: number | null;
  ip_id: number | null;
  tcp_seq: number | null;
  ip_bytes: number | null;
  fate: "passed" | "dropped" | "lost" | "uncertain";
  drop_reason: string | null;
  next: string | null;
  doubt: string | null;
}

export interface QueuePair {
  src: string;
  dst: string;
  qp: number;
  src_qp: number | null;
  transport: string | null;
  packets: number;
  bytes: number;
  operations: number;
  naks: number;
  naks_sequence: number;
  naks_rnr: number;
  rnr_wait_ns: number;
  repeated: number;
  wasted_bytes: number;
  ecn_marked: number;
  cnps: number;
  dropped: number;
  missing: number | null;
}

export type Packet = Fields & {
  seq: number;
  time: string;
  switch: string;
  frame_len: number | null;
  in_port: number | null;
  out_port: number | null;
  latency_ns: number | null;
  queue_depth: number | null;
};

export interface Summary {
  source: string;
  destination: string;
  proto: string;
  flags: string;
  notes: string;
}

export interface Problem {
  switch: string | null;
  name: string;
  status: string;
  detail: string;
  collector?: string;
}

export interface Losses {
  switch: string;
  records: number;
  lost: number;
  overrun: number;
  unstored: number;
  removed: number;
  skipped: number;
  at_most: boolean;
  loss_unknown: boolean;
  latest_gap: { from: string; to: string } | null;
}

export interface ClosedStream {
  switch: string;
  epoch: string;
  opened: string | null;
  exact: boolean;
  sent: number;
  collected: number;
  lost: number | null;
  overrun: number;
  unstored: number;
  loss_unknown?: boolean;
}

export interface Stream extends ClosedStream {
  state: string;
  lane: number;
  pending: number;
  bad_icrc: number | null;
  records_per_second: number | null;
  collector: string;
}

export interface Switch {
  name: string;
  matched: number | null;
  switch_dropped: number | null;
  records_per_second: number | null;
  last_record: string | null;
  stale: boolean | null;
  collector: string;
}

export interface Collector {
  collector: string;
  device: { engine: string; name: string };
  history_error: string | null;
}
