// The chart of a series: its groups stacked, and beneath them the queues' peaks.

import type { GroupValue, Questions } from "../api/calls";
import type { Fields, Point } from "../api/rows";
import { bandsOf } from "../chart/bands";
import { Chart, missingReading, type Reading } from "../chart/chart";
import { colorCount, Palette } from "../chart/palette";
import { barPlot, highest, type Intervals, type Layer, type Plot, stack } from "../chart/plot";
import type { Route } from "../lib/route";
import { parseTime, type Span } from "../lib/time";
import { bitRate, count, duration, packetRate } from "../lib/units";
import type { Page } from "../page";
import { segments } from "../parts/choices";

type Series = Questions["series"];

const bits = { id: "bits", title: "Bits a second", field: "bits_per_second", measure: "bytes", format: bitRate } as const;
const packets = { id: "packets", title: "Packets a second", field: "packets_per_second", measure: "packets", format: packetRate } as const;

export const unitOf = (route: Route): typeof bits | typeof packets => (route.get("unit") === packets.id ? packets : bits);

export function unitChoice(route: Route): HTMLElement {
  const options: [string, string][] = [
    [bits.id, "Bits"],
    [packets.id, "Packets"],
  ];
  return segments("Unit", unitOf(route).id, options, (unit) => route.with({ unit, sort: null }));
}

/** Returns a value of a row for people. A terminal's table quotes some names of switches, which a page need not. */
export function labelOf({ column, label }: GroupValue, row: Fields | undefined): string {
  const value = row?.[column];
  return typeof value === "string" ? value : value === null ? "none" : label;
}

/** All charts share a palette, so that a switch or a host looks the same in each view. */
const palette = new Palette();

export type GroupLayer = Layer & { label: string };

/** Returns a layer for each of the top groups in the table's order, and one for all others if there are any. */
export function layersOf({ answer, extra }: Series, route: Route): GroupLayer[] {
  const { field } = unitOf(route);
  const totals = extra.totals.series;
  const columns = extra.groups[0]?.map(({ column }) => column) ?? [];
  const keyOf = (row: Fields): string => JSON.stringify(columns.map((column) => row[column]));
  const keys = extra.top.top.slice(0, colorCount).map(keyOf);

  const rates = new Map(answer.series.map((point) => [point.time + keyOf(point), point[field]]));
  const colors = palette.colors(keys);
  const layers = keys.map((key, i) => ({
    label: extra.groups[i]?.map((value) => labelOf(value, extra.top.top[i])).join(" · ") ?? "",
    color: colors[i] ?? "",
    values: totals.map(({ time }) => rates.get(time + key) ?? 0),
  }));
  if (extra.group_count > layers.length) {
    const shown = (i: number): number => layers.reduce((sum, { values }) => sum + (values[i] ?? 0), 0);
    const values = totals.map((total, i) => Math.max(0, Math.round(total[field] - shown(i))));
    layers.push({ label: `${count(extra.group_count - layers.length)} more`, color: "other", values });
  }
  return layers;
}

export function trafficChart(page: Page, { answer, extra }: Series, span: Span, layers: GroupLayer[], size: "small" | "full"): HTMLElement {
  const { title, field, format } = unitOf(page.route);
  const totals = extra.totals.series;
  const intervals = { starts: totals.map(({ time }) => parseTime(time)), step: BigInt(extra.step_ns) };
  const high = highest(totals.map((total) => total[field]));
  const stacked: Plot = { title, height: size === "full" ? 170 : 130, high, format, draw: (scales) => stack(scales, intervals, layers) };

  const readings = (start: bigint): Reading[] => {
    const i = intervals.starts.indexOf(start);
    const total = totals[i];
    const present = layers.filter(({ values }) => values[i]);
    const parts = present.map(({ label, color, values }): Reading => [label, format(values[i] ?? 0), color]);
    return total ? [...parts, ["Total", format(total[field])], ...peakReadings(total)] : [];
  };
  return new Chart(page, {
    label: title,
    span,
    step: intervals.step,
    plots: size === "full" ? [stacked, ...peakPlots(totals, intervals)] : [stacked],
    bands: bandsOf(totals, intervals.step, span, answer.coverage),
    legend: layers.map(({ label, color }) => [label, color]),
    readings,
  }).element;
}

function peakPlots(totals: Point[], intervals: Intervals): Plot[] {
  const depths = totals.map((total) => total.max_queue_depth);
  const latencies = totals.map((total) => total.max_latency_ns);
  const drops = totals.map((total) => total.dropped);
  return [
    barPlot("Deepest queue, as the switch counts it", intervals, depths, count, "peak"),
    barPlot("Longest latency in a switch", intervals, latencies, duration, "peak"),
    ...(highest(drops) > 0 ? [{ ...barPlot("Packets that switches dropped", intervals, drops, count, "trouble"), height: 36 }] : []),
  ];
}

function peakReadings({ max_queue_depth: depth, max_latency_ns: latency, dropped, missing, missing_at_least: least }: Point): Reading[] {
  const all: (Reading | false)[] = [
    depth !== null && ["Deepest queue", count(depth)],
    latency !== null && ["Longest latency", duration(latency)],
    dropped > 0 && ["Dropped", count(dropped)],
  ];
  return [...all.filter((reading) => reading !== false), ...missingReading(missing, least)];
}
