import type { Span } from "../src/lib/time";

/** Returns a seeded source of whole numbers below a limit. */
export function randomBelow(seed: bigint): (limit: bigint) => bigint {
  let state = seed;
  return (limit) => {
    state = BigInt.asUintN(128, state * 0x2360ed051fc65da44385df649fccf645n + 1n);
    return (state >> 64n) % limit;
  };
}

/** Returns spans of this century, from a few ns to a few years long. */
export function randomSpans(count: number): Span[] {
  const below = randomBelow(7n);
  return Array.from({ length: count }, () => {
    const from = 946684800n * 10n ** 9n + below(3n * 10n ** 18n);
    return { from, to: from + 1n + below(10n ** (1n + below(17n))) };
  });
}
