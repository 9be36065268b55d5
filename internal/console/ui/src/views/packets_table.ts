// A list of packets, with the fields of the chosen one beside it.

import type { Listed } from "../api/calls";
import type { Packet, Summary } from "../api/rows";
import { type Child, h } from "../lib/dom";
import type { Route } from "../lib/route";
import { parseTime, type Span } from "../lib/time";
import { count, duration } from "../lib/units";
import type { Page } from "../page";
import { Clock, leadLink, numberColumn, textColumn } from "../parts/columns";
import { icon } from "../parts/icons";
import { type Column, table } from "../parts/table";

/** number is a packet's place in the listing from which the server makes a capture. */
export type Row = Pick<Packet, "time" | "switch" | "seq" | "frame_len" | "in_port" | "out_port" | "queue_depth" | "latency_ns"> &
  Summary & { fields: Packet; number: number };

export function rowsOf(packets: Packet[], { summaries, first }: Listed): Row[] {
  return summaries.flatMap((summary, i) => packets.slice(i, i + 1).map((fields) => ({ ...fields, ...summary, fields, number: first + i })));
}

export const idOf = (row: Row): string => `${row.time},${row.seq},${row.switch}`;

export interface Selection {
  chosen: string;
  /** routeOf returns the route that shows a packet's fields, or those of none. */
  routeOf: (row: Row | null) => Route;
}

export function packetList(page: Page, rows: Row[], span: Span, { chosen, routeOf }: Selection, order = ""): HTMLElement {
  const selected = rows.find((row) => idOf(row) === chosen);
  const time = new Clock(page.zone, span).column("time", "Time", 9);
  const link = (row: Row): HTMLElement => {
    const element = leadLink(routeOf(row), "Show its fields", time.cell(row));
    element.dataset.key = idOf(row);
    return element;
  };
  const columns: Column<Row>[] = [
    { ...time, cell: link },
    textColumn("switch", "Switch"),
    textColumn("source", "Source"),
    textColumn("destination", "Destination"),
    textColumn("proto", "Proto"),
    textColumn("flags", "Flags", "TCP's flags, ICMP's type and code, or RoCE's operation"),
    numberColumn("frame_len", "Bytes"),
  ];
  const details: Column<Row>[] = [
    numberColumn("in_port", "In", String),
    numberColumn("out_port", "Out", String),
    numberColumn("queue_depth", "Queue", count),
    numberColumn("latency_ns", "Latency", duration),
  ];
  const list = table(page.route, {
    label: "Packets",
    columns: [...columns, ...(selected ? [] : details), textColumn("notes", "Notes")],
    rows,
    order,
    isSelected: (row) => row === selected,
  });
  return h("div", { class: "packets" }, list, selected && fieldList(page, selected, routeOf(null)));
}

/** Returns all of a packet's fields, by the names that filters and the commands' output have. */
function fieldList({ zone }: Page, { fields, time, notes }: Row, closed: Route): HTMLElement {
  const when = parseTime(time);
  const value = (name: string): Child => (name === "time" ? `${zone.dateTime(when, 9)} ${zone.label(when)}` : String(fields[name]));
  const present = Object.keys(fields).filter((name) => fields[name] !== null);
  const lines = present.map((name) => h("div", { "data-field": name }, h("dt", {}, name), h("dd", {}, value(name))));
  const close = h("a", { href: closed.href, class: "icon-button", "aria-label": "Close the fields" }, icon("close"));
  return h(
    "aside",
    { "aria-label": "Fields" },
    h("h3", {}, "Fields", close),
    notes && h("p", { class: "muted" }, notes),
    h("dl", {}, lines),
  );
}
