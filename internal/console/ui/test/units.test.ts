import assert from "node:assert/strict";
import { test } from "node:test";
import { bitRate, duration, share, size } from "../src/lib/units";
import { sorted } from "../src/parts/table";

test("figures have three digits and their unit", () => {
  assert.deepEqual([0, 999, 999.7, 1234567].map(bitRate), ["0 b/s", "999 b/s", "1 kb/s", "1.23 Mb/s"]);
  assert.deepEqual([1023, 1024, 7.5 * 2 ** 30].map(size), ["1,023 B", "1 KiB", "7.5 GiB"]);
  assert.deepEqual([1500, -1500, 90e9, 150e9, 3 * 86400e9].map(duration), ["1.5 µs", "-1.5 µs", "90 s", "2.5 min", "3 d"]);
});

test("a share is never rounded to nothing", () => {
  assert.deepEqual([share(0, 0), share(1, 1e6), share(1, 3)], ["0.0%", "<0.1%", "33.3%"]);
});

test("addresses sort by their numbers, and unknown values come last", () => {
  const rows = ["10.0.0.10", null, "10.0.0.9"];
  const itself = (row: string | null): string | null => row;
  assert.deepEqual(sorted(rows, itself, false), ["10.0.0.9", "10.0.0.10", null]);
  assert.deepEqual(sorted(rows, itself, true), ["10.0.0.10", "10.0.0.9", null]);
});
