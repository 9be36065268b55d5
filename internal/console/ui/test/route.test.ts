import assert from "node:assert/strict";
import { test } from "node:test";
import { opposite, Route } from "../src/lib/route";

test("any text survives the URL", () => {
  const texts = ["a&b=c", "100%3A", "<b>ü</b> +", "#?,:"];
  const route = new Route(new Route("").with({ switch: texts, filter: texts.join("") }).href);
  assert.deepEqual(route.all("switch"), texts);
  assert.equal(route.get("filter"), texts.join(""));
});

test("another view keeps the records, and not the view's own settings", () => {
  const route = new Route("view=traffic&group=src&sort=-bytes&filter=tcp&switch=a&switch=b&since=1h&tz=UTC");
  assert.equal(route.to("drops").href, "?view=drops&filter=tcp&switch=a&switch=b&since=1h&tz=UTC");
});

test("a condition narrows the whole filter", () => {
  const narrowed = (filter: string): string => new Route("").with({ filter }).where("port 53").get("filter");
  assert.equal(narrowed(""), "port 53");
  assert.equal(narrowed("udp"), "udp and port 53");
  assert.equal(narrowed("tcp || udp"), "(tcp || udp) and port 53");
  assert.equal(opposite("vlan = 7"), "not vlan = 7");
  assert.equal(opposite("not vlan >= 0"), "vlan >= 0");
});
