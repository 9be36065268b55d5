// The stretches of a chart's time for which the telemetry is not whole.

import type { Coverage } from "../api/calls";
import { earlier, later, parseTime, type Span } from "../lib/time";

export const bandNames = {
  missing: "Telemetry missing",
  unknown: "Loss unknown",
  uncounted: "Loss not counted yet",
  unstored: "Before the oldest record",
};

export interface Band extends Span {
  kind: keyof typeof bandNames;
}

/** Returns the bands of a span from its intervals, which are in order of time. A missing of null is unknown. */
export function bandsOf(intervals: { time: string; missing: number | null }[], step: bigint, span: Span, coverage: Coverage): Band[] {
  const bands: Band[] = [];
  const add = (kind: Band["kind"], start: bigint, end: bigint): void => {
    const band = { kind, from: later(start, span.from), to: earlier(end, span.to) };
    const last = bands.at(-1);
    if (last?.kind === kind && last.to === band.from) {
      last.to = band.to;
    } else if (band.from < band.to) {
      bands.push(band);
    }
  };

  if (coverage.partial) {
    return [{ kind: "unknown", ...span }];
  }
  if (coverage.before_oldest && coverage.oldest !== null) {
    add("unstored", span.from, parseTime(coverage.oldest));
  }
  for (const { time, missing } of intervals.filter((interval) => interval.missing !== 0)) {
    add(missing === null ? "unknown" : "missing", parseTime(time), parseTime(time) + step);
  }
  if (coverage.uncounted) {
    add("uncounted", span.from, span.to);
  } else if (coverage.counted_until !== null) {
    add("uncounted", parseTime(coverage.counted_until), span.to);
  }
  return bands;
}
