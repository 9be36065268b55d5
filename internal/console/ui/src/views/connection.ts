// One TCP connection: its figures, and its sequence numbers and round trips over time.

import type { Questions } from "../api/calls";
import type { Connection, ConnectionInterval, Segment } from "../api/rows";
import { bandsOf } from "../chart/bands";
import { Chart, missingReading, type Reading } from "../chart/chart";
import { barPlot, type Dot, dots, highest, type Plot, stairs } from "../chart/plot";
import { type Child, replace } from "../lib/dom";
import { parseSpan, parseTime, type Span } from "../lib/time";
import { bitRate, count, counted, duration, size } from "../lib/units";
import type { Page, View } from "../page";
import { endpoint, figure, follow } from "../parts/columns";
import { Panel } from "../parts/panel";
import { action, nothingFound } from "../parts/states";
import { tiles } from "../parts/tiles";
import { outcomeBadge } from "./connections";

type Reply = Questions["connection"];

export function connectionView(): View {
  const panel = new Panel("Connection");
  const render = (page: Page, { answer, extra }: Reply): Child => {
    const [connection] = answer.connections;
    if (!connection || !extra?.lead.span) {
      const list = action("List the connections", page.route.to("connections"));
      return nothingFound(page, answer.coverage, "No TCP connection", "Choose one from the list.", list);
    }
    const { client, client_port: clientPort, server, server_port: serverPort } = connection;
    panel.title.textContent = `${endpoint(client, clientPort)} → ${endpoint(server, serverPort)}`;
    const everywhere = { ...extra.lead, switch: null };
    replace(
      panel.controls,
      action("Its packets", follow(page.route, "packets", extra.lead)),
      action("Its drops", follow(page.route.with({ switch: null }), "drops", everywhere)),
    );
    return [figures(connection), chart(page, { answer, extra }, parseSpan(extra.lead.span))];
  };
  const show = (page: Page): Promise<void> => {
    panel.title.textContent = "Connection";
    replace(panel.controls);
    return panel.answer(page, "connection", {}, (reply) => render(page, reply));
  };
  return { element: panel.element, show };
}

function figures(c: Connection): HTMLElement {
  return tiles(
    ["Outcome", outcomeBadge(c), "seen at " + c.switch],
    ["Duration", figure(c.duration_ns, duration), c.limit !== null && `limited by the ${c.limit}`],
    ["Bytes", figure(c.bytes, size), counted(c.packets, "packet")],
    ["Throughput", figure(c.data_bits_per_second, bitRate), "of data"],
    ["Round trip", figure(c.rtt_ns, duration)],
    ["Retransmissions", figure(c.retransmissions), counted(c.zero_windows, "zero window")],
  );
}

function chart(page: Page, { answer, extra }: { answer: Reply["answer"]; extra: NonNullable<Reply["extra"]> }, span: Span): HTMLElement {
  const { segments } = extra.segments;
  const timeline = extra.timeline.intervals;
  const intervals = { starts: timeline.map(({ time }) => parseTime(time)), step: BigInt(extra.step_ns) };
  const rates = timeline.map((interval) => interval.data_bits_per_second);
  return new Chart(page, {
    label: "The connection's sequence numbers, round trips and throughput",
    span,
    step: intervals.step,
    plots: [...sequencePlots(segments), roundTripPlot(segments), barPlot("Throughput", intervals, rates, bitRate, "peak")],
    bands: bandsOf(timeline, intervals.step, span, answer.coverage),
    legend: [
      ["Segment", "color-0"],
      ["Retransmission", "trouble"],
      ["Acknowledged", "other"],
      ["Round trip", "color-2"],
    ],
    readings: (start) => readings(timeline[intervals.starts.indexOf(start)]),
  }).element;
}

function dotsOf(segments: Segment[], value: (segment: Segment) => number | null): Dot[] {
  return segments.flatMap((segment): Dot[] => {
    const known = value(segment);
    return known === null ? [] : [[parseTime(segment.time), known]];
  });
}

/** Returns a plot for each end. The one that sent more comes first, and is larger. */
function sequencePlots(segments: Segment[]): Plot[] {
  const end = ({ relative_seq: seq, payload_len: length }: Segment): number | null => (seq === null ? null : seq + length);
  const plots = (["client", "server"] as const).map((sender): Plot & { low: number } => {
    const own = segments.filter(({ from }) => from === sender);
    const isBareAck = (segment: Segment): boolean => segment.payload_len === 0 && !segment.retransmission;
    const shown = own.every(isBareAck) ? own : own.filter((segment) => !isBareAck(segment));
    const sent = dotsOf(shown, (segment) => (segment.retransmission ? null : end(segment)));
    const again = dotsOf(shown, (segment) => (segment.retransmission ? end(segment) : null));
    const acknowledged = dotsOf(segments, ({ from, relative_ack: ack }) => (from === sender ? null : ack));
    const values = [...sent, ...again, ...acknowledged].map(([, value]) => value);
    const high = highest(values);
    return {
      title: `Sequence numbers of the ${sender}, in bytes`,
      height: 56,
      low: Math.min(high, ...values),
      high,
      format: count,
      draw: (scales) => [stairs(scales, acknowledged, "other"), dots(scales, sent, "color-0"), dots(scales, again, "trouble")],
    };
  });
  return plots.sort((a, b) => b.high - b.low - (a.high - a.low)).map((plot, i) => (i === 0 ? { ...plot, height: 180 } : plot));
}

function roundTripPlot(segments: Segment[]): Plot {
  const samples = dotsOf(segments, (segment) => segment.rtt_ns);
  return {
    title: samples.length > 0 ? "Round-trip time" : "Round-trip time: none was measured",
    height: samples.length > 0 ? 80 : 0,
    high: highest(samples.map(([, rtt]) => rtt)),
    format: duration,
    draw: (scales) => dots(scales, samples, "color-2"),
  };
}

function readings(interval: ConnectionInterval | undefined): Reading[] {
  if (!interval) {
    return [];
  }
  const all: (Reading | false)[] = [
    ["Segments", count(interval.segments)],
    ["Retransmissions", count(interval.retransmissions)],
    ["Throughput", bitRate(interval.data_bits_per_second ?? 0)],
    interval.rtt_ns !== null && ["Round trip", duration(interval.rtt_ns)],
    interval.min_window !== null && ["Smallest window", size(interval.min_window)],
    interval.limit !== null && ["Limit", interval.limit],
  ];
  return [...all.filter((reading) => reading !== false), ...missingReading(interval.missing)];
}
