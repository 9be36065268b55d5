// Where an axis has its labels.

import { day, digitsOf, floor, hour, minute, second, type Span, type Zone } from "../lib/time";

const times = (unit: bigint, ...multiples: number[]): bigint[] => multiples.map((multiple) => BigInt(multiple) * unit);

const timeSteps = [
  ...Array.from({ length: 9 }, (_, power) => times(10n ** BigInt(power), 1, 2, 5)).flat(),
  ...times(second, 1, 2, 5, 10, 15, 30),
  ...times(minute, 1, 2, 5, 10, 15, 30),
  ...times(hour, 1, 2, 3, 6, 12),
  ...times(day, 1, 2, 7, 14, 28, 91, 364, 3640),
];

export interface TimeTick {
  time: bigint;
  label: string;
}

/** Returns round times on a zone's clock, about so many at most. */
export function timeTicks(span: Span, zone: Zone, most: number): TimeTick[] {
  const step = timeSteps.find((one) => one * BigInt(most) >= span.to - span.from) ?? span.to - span.from;
  const ticks: TimeTick[] = [];
  for (let shown = floor(span.from + zone.offset(span.from), step); shown <= span.to + zone.offset(span.to); shown += step) {
    const time = shown - zone.offset(shown - zone.offset(shown));
    const isOnClock = time + zone.offset(time) === shown; // a clock skips an hour each spring
    if (isOnClock && time >= span.from && time <= span.to) {
      ticks.push({ time, label: shown % day === 0n ? zone.date(time) : clockLabel(zone, time, step) });
    }
  }
  return ticks;
}

function clockLabel(zone: Zone, time: bigint, step: bigint): string {
  const clock = zone.clock(time, digitsOf(step));
  return step < minute ? clock : clock.slice(0, "00:00".length);
}

/** Returns round values between two, in so many steps at most. They are whole unless all are below 1. */
export function valueTicks(low: number, high: number, steps: number): number[] {
  const rough = Math.max((high - low) / steps, high >= 1 ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((multiple) => multiple * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}
