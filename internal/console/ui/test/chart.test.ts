import assert from "node:assert/strict";
import { test } from "node:test";
import type { Coverage } from "../src/api/calls";
import { bandsOf } from "../src/chart/bands";
import { TimeScale } from "../src/chart/draw";
import { Palette } from "../src/chart/palette";
import { timeTicks, valueTicks } from "../src/chart/ticks";
import { exactTime, parseSpan, Zone } from "../src/lib/time";
import { randomBelow, randomSpans } from "./random";

const whole: Coverage = {
  records: 1,
  matched: 1,
  undecided: 0,
  counted_until: null,
  uncounted: false,
  before_oldest: false,
  oldest: null,
  partial: false,
};

test("every instant is in the band of its interval, and in no other", () => {
  const below = randomBelow(1n);
  for (let round = 0; round < 200; round++) {
    const losses = Array.from({ length: 12 }, () => [0, 5, null][Number(below(3n))] ?? null);
    const span = { from: below(10n), to: 111n + below(10n) };
    const intervals = losses.map((missing, i) => ({ time: exactTime(10n * BigInt(i)), missing }));
    const bands = bandsOf(intervals, 10n, span, whole);
    for (let time = 0n; time < 120n; time++) {
      const missing = time >= span.from && time < span.to ? losses[Number(time / 10n)] : 0;
      const kinds = bands.filter(({ from, to }) => from <= time && time < to).map(({ kind }) => kind);
      assert.deepEqual(kinds, missing === 0 ? [] : [missing === null ? "unknown" : "missing"]);
    }
  }
});

test("what the coverage leaves open is marked too", () => {
  const span = { from: 0n, to: 100n };
  assert.deepEqual(bandsOf([], 10n, span, { ...whole, partial: true }), [{ kind: "unknown", ...span }]);
  assert.deepEqual(bandsOf([], 10n, span, { ...whole, counted_until: exactTime(70n), before_oldest: true, oldest: exactTime(20n) }), [
    { kind: "unstored", from: 0n, to: 20n },
    { kind: "uncounted", from: 70n, to: 100n },
  ]);
});

test("time ticks lie in their span, in order, each with a label of its own", () => {
  const zone = new Zone("Asia/Kathmandu");
  for (const span of randomSpans(1000)) {
    const ticks = timeTicks(span, zone, 9);
    assert.ok(ticks.length >= 1 && ticks.length <= 10, `${ticks.length} ticks`);
    assert.ok(ticks.every(({ time }, i) => time <= span.to && time > (ticks[i - 1]?.time ?? span.from - 1n)));
    assert.ok(ticks.every(({ label }, i) => label !== ticks[i - 1]?.label));
  }
});

test("days begin at the zone's midnight, also after the clocks change", () => {
  const ticks = timeTicks(parseSpan({ from: "2026-03-27T12:00:00Z", to: "2026-03-30T12:00:00Z" }), new Zone("Europe/Berlin"), 3);
  assert.deepEqual(
    ticks.map(({ time, label }) => `${label} ${exactTime(time)}`),
    ["2026-03-28 2026-03-27T23:00:00Z", "2026-03-29 2026-03-28T23:00:00Z", "2026-03-30 2026-03-29T22:00:00Z"],
  );
});

test("value ticks are round and whole", () => {
  assert.deepEqual(valueTicks(0, 68, 2.5), [0, 50]);
  assert.deepEqual(valueTicks(0, 0.6, 2), [0, 0.5]);
  assert.deepEqual(valueTicks(0, 1, 5), [0, 1]);
  assert.deepEqual(valueTicks(1030, 1690, 4), [1200, 1400, 1600]);
});

test("a scale tells nanoseconds apart", () => {
  const from = 1772359200000000001n;
  const scale = new TimeScale({ from, to: from + 100n }, 1092);
  assert.equal(scale.x(from + 1n) - scale.x(from), 10);
  assert.equal(scale.time(scale.x(from + 37n) + 1), from + 37n);
});

test("a group keeps its colour when its rank changes", () => {
  const palette = new Palette();
  assert.deepEqual(palette.colors(["a", "b", "c"]), ["color-0", "color-1", "color-2"]);
  assert.deepEqual(palette.colors(["c", "d", "a"]), ["color-2", "color-1", "color-0"]);
  assert.deepEqual(palette.colors(["b", "d"]), ["color-1", "color-0"]);
});
