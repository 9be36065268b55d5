// Where packets died, in a switch or between two. The chosen row is shown on the path of one of its flows.

import type { Lead, Questions } from "../api/calls";
import type { Drop } from "../api/rows";
import { type Child, h, replace } from "../lib/dom";
import { parseSpan, type Span } from "../lib/time";
import { count } from "../lib/units";
import type { Page, View } from "../page";
import { badge } from "../parts/account";
import { Clock, follow, leadLink, numberColumn, troubleColumn, withLeads } from "../parts/columns";
import { Panel } from "../parts/panel";
import { action, nothingFound } from "../parts/states";
import { type Column, table } from "../parts/table";
import { doubtText, placeText, renderPath } from "./drops_path";

type Row = Drop & { lead: Lead };

/** The path follows at most so many packets of a flow. */
const tracedPackets = 1000;

const idOf = ({ from, to, reason }: Drop): string => JSON.stringify([from, to, reason]);

export function dropsView(): View {
  const list = new Panel("Drops");
  const path = new Panel("Path");
  path.element.hidden = true;

  const show = async (page: Page): Promise<void> => {
    const found: { chosen?: Row } = {};
    path.element.classList.add("loading");
    await list.answer(page, "drops", { path: page.route.all("path") }, (reply, span) => {
      const rows = withLeads(reply.answer.drops, reply.extra.leads);
      const worst = rows.toSorted((a, b) => b.packets - a.packets)[0];
      found.chosen = rows.find((row) => idOf(row) === page.route.get("drop")) ?? worst;
      return rows.length > 0 ? dropTable(page, rows, span, found.chosen) : noDrops(page, reply);
    });
    if (!page.signal.aborted) {
      path.element.hidden = !found.chosen;
      await (found.chosen && showPath(path, page, found.chosen));
    }
  };
  return { element: h("div", {}, list.element, path.element), show };
}

function noDrops(page: Page, { answer }: Questions["drops"]): HTMLElement {
  if (page.route.all("switch").length === 1) {
    return nothingFound(page, answer.coverage, "No drops inside this switch", "To follow packets over links, choose all switches.");
  }
  const advice =
    answer.followed > 0
      ? "No switch dropped one of these packets, and none is known to have died between two. Try a longer time range."
      : "No packet was seen at two switches, so only drops inside a switch could show. Give the console the records of all on the path.";
  return nothingFound(page, answer.coverage, "No drops", advice);
}

function dropTable(page: Page, rows: Row[], span: Span, chosen?: Row): HTMLElement {
  const clock = new Clock(page.zone, span);
  const link = (row: Row): Child => leadLink(page.route.during(span).with({ drop: idOf(row) }), "Show it on the path", placeText(row));
  const columns: Column<Row>[] = [
    { id: "place", title: "Where", value: placeText, cell: link },
    { id: "reason", title: "Cause", value: ({ reason }) => reason, cell: cause },
    troubleColumn("packets", "Proved", count, "Packets that are proved to have died here"),
    numberColumn("uncertain", "Uncertain", count, "Packets that the next switch has no record of, which may have another cause"),
    { id: "doubts", title: "Why uncertain", cell: doubts },
    clock.column("first", "First", 3),
    clock.column("last", "Last", 3),
  ];
  return table(page.route, { label: "Drops", columns, rows, order: "-packets", isSelected: (row) => row === chosen });
}

function cause({ reason, packets }: Drop): HTMLElement {
  if (reason !== null) {
    return badge("bad", reason);
  }
  return packets > 0 ? badge("bad", "died on the link") : badge("unknown", "not proved");
}

function doubts(row: Drop): Child {
  const prefix = "uncertain_";
  const fields = Object.keys(row).filter((field): field is `uncertain_${string}` => field.startsWith(prefix));
  const present = fields.filter((field) => row[field]);
  const lines = present.map((field) => h("div", {}, `${count(row[field] ?? 0)}: ${doubtText(field.slice(prefix.length))}`));
  return h("div", { class: "muted" }, lines);
}

function showPath(panel: Panel, page: Page, row: Row): Promise<void> {
  const route = follow(page.route, "drops", row.lead);
  const { span } = row.lead;
  panel.title.textContent = `${placeText(row)}, on the path of one flow`;
  replace(panel.controls, action("Its packets", route.to("packets")));
  const flow: Page = { ...page, route, range: Promise.resolve(span && parseSpan(span)) };
  const params = { path: page.route.all("path"), limit: String(tracedPackets) };
  return panel.answer(flow, "drops", params, ({ answer }, shown) => renderPath(page, row, answer.hops, shown));
}
