// These move a time range. The new one has round ends, which read well, and which a history's summaries can answer.

import { floor, later, microsecond, type Span } from "./time";

/** Returns the largest power of ten that fits into a span some twenty times. */
function grain({ from, to }: Span): bigint {
  return later(microsecond, 10n ** BigInt(String((to - from) / 20n).length - 1));
}

/** Widens a span to round ends. */
export function rounded(span: Span): Span {
  const step = grain(span);
  return { from: floor(span.from, step), to: floor(span.to + step - 1n, step) };
}

/** Returns a span with the same middle, and about four times the length. */
export function zoomedOut({ from, to }: Span): Span {
  const margin = (3n * (to - from)) / 2n + 1n;
  return rounded({ from: from - margin, to: to + margin });
}

/** Moves a span by about half its length, back if the direction is -1. */
export function moved(span: Span, direction: bigint): Span {
  const { from, to } = rounded(span);
  const step = grain(span);
  const distance = direction * later(step, floor((to - from) / 2n, step));
  return { from: from + distance, to: to + distance };
}
