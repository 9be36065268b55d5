// Draws a chart's plots beneath each other, with their axes and the bands of missing telemetry.

import { type Child, svg } from "../lib/dom";
import { earlier, later, type Span, type Zone } from "../lib/time";
import { type Band, bandNames } from "./bands";
import type { Plot } from "./plot";
import { timeTicks, valueTicks } from "./ticks";

const margin = { left: 80, right: 12 };
const titleHeight = 32;
const headroom = 1.06;
const timeAxisHeight = 24;
/** A label of the time axis takes so many pixels at most, and a band at least so many. */
const timeLabelWidth = 115;
const thinnestBand = 3;

/** TimeScale turns times into pixels and back. Only distances from the span's start become numbers, so no ns is lost. */
export class TimeScale {
  readonly left = margin.left;
  readonly right: number;

  constructor(
    readonly span: Span,
    readonly width: number,
  ) {
    this.right = width - margin.right;
  }

  private get pixelsPerNS(): number {
    return (this.right - this.left) / Number(this.span.to - this.span.from);
  }

  x(time: bigint): number {
    const within = earlier(later(time, this.span.from), this.span.to);
    return this.left + Number(within - this.span.from) * this.pixelsPerNS;
  }

  /** Returns the time of the span that is nearest to a pixel. */
  time(x: number): bigint {
    const time = this.span.from + BigInt(Math.floor((x - this.left) / this.pixelsPerNS));
    return earlier(later(time, this.span.from), this.span.to - 1n);
  }
}

export const heightOf = (plots: Plot[]): number => plots.reduce((sum, plot) => sum + titleHeight + plot.height, timeAxisHeight);

export function draw(plots: Plot[], bands: Band[], scale: TimeScale, zone: Zone): SVGElement {
  let top = 0;
  const panes = plots.map((plot) => {
    const pane = svg("g", { transform: `translate(0 ${top + titleHeight})`, "data-plot": plot.title }, drawPlot(plot, bands, scale));
    top += titleHeight + plot.height;
    return pane;
  });
  const axis = svg("g", { class: "time-axis", transform: `translate(0 ${top})` }, drawTimeAxis(scale, zone));
  return svg("svg", { width: scale.width, height: heightOf(plots), "aria-hidden": "true" }, hatching(), panes, axis);
}

function drawPlot({ title, height, low = 0, high, format, draw: drawMarks }: Plot, bands: Band[], scale: TimeScale): Child {
  const heading = svg("text", { class: "plot-title", x: scale.left, y: -9 }, title);
  if (height === 0) {
    return heading;
  }
  const top = low + (high > low ? headroom * (high - low) : 1);
  const ticks = valueTicks(low, top, Math.max(2.5, height / 32));
  const y = (value: number): number => height * (1 - (value - low) / (top - low));
  const grid = ticks.map((value) => [
    svg("line", { class: "grid", x1: scale.left, x2: scale.right, y1: y(value), y2: y(value) }),
    svg("text", { class: "value-label", x: scale.left - 8, y: y(value) + 4 }, format(value)),
  ]);
  return [heading, grid, bands.map((band) => drawBand(band, scale, height)), drawMarks({ x: (time) => scale.x(time), y })];
}

function drawBand({ kind, from, to }: Band, scale: TimeScale, height: number): SVGElement {
  const width = Math.max(scale.x(to) - scale.x(from), thinnestBand);
  const x = Math.min(scale.x(from), scale.right - width);
  const shade = svg("rect", { class: "shade", x, width, height });
  const edge = svg("rect", { class: "edge", x, width, y: -3, height: 3 });
  return svg("g", { class: `band ${kind}`, "aria-label": bandNames[kind] }, shade, edge);
}

function drawTimeAxis(scale: TimeScale, zone: Zone): Child {
  const most = Math.max(2, Math.floor((scale.right - scale.left) / timeLabelWidth));
  const ticks = timeTicks(scale.span, zone, most).map(({ time, label }) => {
    const x = scale.x(time);
    const halfWidth = 3.3 * label.length;
    const fits = x - halfWidth > scale.left - 8 && x + halfWidth < scale.width;
    return [svg("line", { class: "tick", x1: x, x2: x, y2: 5 }), fits && svg("text", { x, y: 18 }, label)];
  });
  const labels = new Set([zone.label(scale.span.from), zone.label(scale.span.to)]);
  const caption = labels.size === 1 ? zone.label(scale.span.from) : "local time";
  return [svg("text", { class: "value-label", x: scale.left - 12, y: 18 }, caption), ticks];
}

/** Unknown loss is hatched, so that it differs from counted loss by more than its colour. */
function hatching(): SVGElement {
  const pattern = { id: "hatching", width: 7, height: 7, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  return svg("pattern", pattern, svg("rect", { class: "hatch", width: 1.5, height: 7 }));
}
