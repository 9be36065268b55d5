import assert from "node:assert/strict";
import { test } from "node:test";
import { exactTime, parseSpan, parseTime, Zone } from "../src/lib/time";
import { moved, zoomedOut } from "../src/lib/zoom";
import { randomSpans } from "./random";

test("a time keeps its nanoseconds", () => {
  assert.equal(parseTime("2026-03-01T10:00:00.000000001Z"), 1772359200000000001n);
  assert.equal(parseTime("2026-03-01T10:00:00.5Z"), 1772359200500000000n);
  assert.equal(exactTime(-1n), "1969-12-31T23:59:59.999999999Z");
  for (const { from } of randomSpans(1000)) {
    assert.equal(parseTime(exactTime(from)), from);
    assert.equal(parseTime(exactTime(-from)), -from);
  }
  assert.throws(() => parseTime("yesterday"), /cannot read the time/);
});

test("a zone's clock is the one that Intl shows", () => {
  for (const name of ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]) {
    const zone = new Zone(name);
    const reference = new Intl.DateTimeFormat("sv", { timeZone: name, dateStyle: "short", timeStyle: "medium" });
    for (const { from } of randomSpans(300)) {
      assert.equal(zone.dateTime(from, 0), reference.format(Number(from / 1000000n)));
    }
  }
  assert.equal(new Zone("America/St_Johns").label(parseTime("2026-01-01T00:00:00Z")), "UTC-03:30");
});

test("a span across a change of the clocks names both offsets", () => {
  const span = parseSpan({ from: "2026-10-25T00:30:00Z", to: "2026-10-25T01:30:00Z" });
  assert.equal(new Zone("Europe/Berlin").span(span), "2026-10-25 02:30:00 UTC+02:00 to 02:30:00 UTC+01:00");
});

test("zooming out keeps what was shown, and moving goes the right way", () => {
  for (const span of randomSpans(1000)) {
    const wider = zoomedOut(span);
    assert.ok(wider.from < span.from && wider.to > span.to);
    assert.ok(moved(span, 1n).to > span.to);
    assert.ok(moved(span, -1n).from < span.from);
  }
});
