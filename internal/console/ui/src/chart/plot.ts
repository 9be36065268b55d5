// The marks that a plot is made of.

import { type Child, svg } from "../lib/dom";

/** Scales turn times and values into pixels. */
export interface Scales {
  x: (time: bigint) => number;
  y: (value: number) => number;
}

/** Plot is one of a chart's panes, which share their time. */
export interface Plot {
  title: string;
  height: number;
  /** The axis reaches from low, or 0, to high. */
  low?: number;
  high: number;
  format: (value: number) => string;
  draw: (scales: Scales) => Child;
}

/** Intervals are the equal steps of a series. */
export interface Intervals {
  starts: bigint[];
  step: bigint;
}

export type Dot = [time: bigint, value: number];

const pixel = (value: number): string => value.toFixed(1);

export const highest = (values: (number | null)[]): number => values.reduce<number>((most, value) => Math.max(most, value ?? 0), 0);

/** Returns a bar for each interval, from a base up to a value. Bars touch, so they read as an area. A null has none. */
export function bars({ x, y }: Scales, { starts, step }: Intervals, values: (number | null)[], color: string, bases: number[] = []) {
  const pieces = starts.map((start, i) => {
    const value = values[i];
    if (!value) {
      return "";
    }
    const base = bases[i] ?? 0;
    return `M${pixel(x(start))} ${pixel(y(base))}V${pixel(y(base + value))}H${pixel(x(start + step))}V${pixel(y(base))}Z`;
  });
  return svg("path", { class: `bars ${color}`, d: pieces.join("") });
}

export interface Layer {
  color: string;
  values: number[];
}

/** Returns layers of bars on top of each other, the first at the bottom. */
export function stack(scales: Scales, intervals: Intervals, layers: Layer[]): Child {
  let bases = intervals.starts.map(() => 0);
  return layers.map(({ color, values }) => {
    const layer = bars(scales, intervals, values, color, bases);
    bases = bases.map((base, i) => base + (values[i] ?? 0));
    return layer;
  });
}

export function dots({ x, y }: Scales, all: Dot[], color: string): SVGElement {
  return svg("path", { class: `dots ${color}`, d: all.map(([time, value]) => `M${pixel(x(time))} ${pixel(y(value))}h0`).join("") });
}

/** Returns a line that keeps each value until the next. */
export function stairs({ x, y }: Scales, all: Dot[], color: string): SVGElement {
  const pieces = all.map(([time, value], i) => (i === 0 ? `M${pixel(x(time))} ` : `H${pixel(x(time))}V`) + pixel(y(value)));
  return svg("path", { class: `stairs ${color}`, d: pieces.join("") });
}

/** Returns a plot of one value for each interval. */
export function barPlot(title: string, intervals: Intervals, values: (number | null)[], format: Plot["format"], color: string): Plot {
  const isReported = values.some((value) => value !== null);
  return {
    title: isReported ? title : `${title}: not reported`,
    height: isReported ? 48 : 0,
    high: highest(values),
    format,
    draw: (scales) => bars(scales, intervals, values, color),
  };
}
