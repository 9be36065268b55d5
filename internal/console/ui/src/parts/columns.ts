// The kinds of column that several tables have.

import type { Lead } from "../api/calls";
import { type Child, h } from "../lib/dom";
import type { Route } from "../lib/route";
import { parseSpan, parseTime, type Span, type Zone } from "../lib/time";
import { count } from "../lib/units";
import { badge, type Tone } from "./account";
import type { Column } from "./table";

/** Returns a figure. If it is rounded, its exact value shows under the pointer. */
export function figure(value: number | null, format: (value: number) => string = count): HTMLElement {
  if (value === null) {
    return h("span", { class: "faint" }, "–");
  }
  return h("data", { value, class: value === 0 && "faint", title: format !== count && count(value) }, format(value));
}

export function numberColumn<Id extends string>(id: Id, title: string, format = count, hint?: string): Column<Record<Id, number | null>> {
  return { id, title, hint, isNumber: true, value: (row) => row[id], cell: (row) => figure(row[id], format) };
}

/** Returns a column of things that should not happen, in which all but 0 stands out. */
export function troubleColumn<Id extends string>(id: Id, title: string, format = count, hint?: string): Column<Record<Id, number | null>> {
  return emphasized(numberColumn(id, title, format, hint), "bad");
}

/** Returns a column of records that telemetry lacks. */
export function lossColumn<Id extends string>(id: Id, title: string, hint?: string): Column<Record<Id, number | null>> {
  return emphasized(numberColumn(id, title, count, hint), "warn");
}

function emphasized<Row>(column: Column<Row>, tone: Tone): Column<Row> {
  return { ...column, cell: (row) => (column.value?.(row) ? h("strong", { class: tone }, column.cell(row)) : column.cell(row)) };
}

export function textColumn<Id extends string>(id: Id, title: string, hint?: string): Column<Record<Id, string | null>> {
  return { id, title, hint, value: (row) => row[id], cell: (row) => row[id] ?? figure(null) };
}

export const unknownLoss = (): HTMLElement => badge("unknown", "unknown", "Nobody can tell how many records are missing");

export const missingColumn: Column<{ missing: number | null }> = {
  id: "missing",
  title: "Missing",
  hint: "The most records that telemetry may lack of this row",
  isNumber: true,
  value: ({ missing }) => missing ?? Number.MAX_VALUE,
  cell: ({ missing }) => (missing === null ? unknownLoss() : missing === 0 ? figure(0) : badge("warn", "≤ " + count(missing))),
};

/** Clock writes a table's times. It leaves out the date if the whole time range has the same one. */
export class Clock {
  constructor(
    private readonly zone: Zone,
    private readonly span: Span,
  ) {}

  title(name: string): string {
    return `${name} (${this.zone.label(this.span.from)})`;
  }

  cell(text: string | null, digits: number): HTMLElement {
    if (text === null) {
      return figure(null);
    }
    const { zone, span } = this;
    const time = parseTime(text);
    const hasPlainDate = [span.from, span.to].every((end) => zone.date(end) === zone.date(time));
    const label = zone.label(time) === zone.label(span.from) ? "" : " " + zone.label(time);
    const shown = hasPlainDate ? zone.clock(time, digits) : zone.dateTime(time, digits);
    return h("time", { datetime: text, title: `${zone.dateTime(time, 9)} ${zone.label(time)}` }, shown + label);
  }

  column<Id extends string>(id: Id, name: string, digits: number): Column<Record<Id, string | null>> {
    return { id, title: this.title(name), value: (row) => row[id], cell: (row) => this.cell(row[id], digits) };
  }
}

/** Returns the link by which a row leads on. */
export function leadLink(route: Route, title: string, ...content: Child[]): HTMLElement {
  return h("a", { class: "lead", href: route.href, title, "data-key": route.href }, content);
}

/** Gives each row its lead. */
export function withLeads<Row>(rows: Row[], leads: Lead[]): (Row & { lead: Lead })[] {
  return rows.map((row, i) => ({ ...row, lead: leads[i] ?? { filter: "", switch: null, span: null } }));
}

/** Returns a view of just the records that a lead names. */
export function follow(route: Route, view: string, lead: Lead): Route {
  const narrowed = route.to(view, { filter: lead.filter, switch: lead.switch === null ? route.all("switch") : [lead.switch] });
  return lead.span ? narrowed.during(parseSpan(lead.span)) : narrowed;
}

export function endpoint(address: string, port: number | null): string {
  if (port === null) {
    return address;
  }
  return address.includes(":") ? `[${address}]:${port}` : `${address}:${port}`;
}

/** Returns a bar that is as long as a part is of a whole. */
export function meter(part: number, whole: number): HTMLElement {
  const element = h("span", { class: "meter", "aria-hidden": "true" });
  element.style.setProperty("--filled", `${whole > 0 ? (100 * part) / whole : 0}%`);
  return element;
}
