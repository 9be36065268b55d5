// The busiest intervals of each port, and who sent them.

import type { GroupValue, Lead, Questions } from "../api/calls";
import type { Burst } from "../api/rows";
import { type Child, h, replace } from "../lib/dom";
import type { Route } from "../lib/route";
import { digitsOf, parseSpan, type Span, widen } from "../lib/time";
import { bitRate, count, duration, share, size } from "../lib/units";
import type { Page, View } from "../page";
import { groupOptions, type Option, select } from "../parts/choices";
import { Clock, figure, leadLink, meter, missingColumn, numberColumn, textColumn, troubleColumn, withLeads } from "../parts/columns";
import { Panel } from "../parts/panel";
import { nothingFound } from "../parts/states";
import { type Column, table } from "../parts/table";

const asOptions = (...values: string[]): Option[] => values.map((value) => [value, value.replace("us", "µs")]);

/** A burst's chart also shows so many of its intervals before it, and after it. */
const surroundings = 8n;

export function burstsView(): View {
  const panel = new Panel("Bursts");
  const show = (page: Page): Promise<void> => {
    const { route, info } = page;
    const params = { interval: route.get("interval", "1ms"), group: route.get("group", "src"), top: route.get("top", "3") };
    replace(
      panel.controls,
      select("Interval", params.interval, asOptions("10us", "100us", "1ms", "10ms", "100ms", "1s"), (interval) => route.with({ interval })),
      select("For each port", params.top, asOptions("1", "3", "10", "20"), (top) => route.with({ top })),
      select("Senders by", params.group, groupOptions(info.columns), (group) => route.with({ group })),
    );
    return panel.answer(page, "bursts", params, (reply, span) => render(page, reply, span));
  };
  return { element: panel.element, show };
}

type Row = Burst & { lead: Lead; senders: GroupValue[][] };

function render(page: Page, { answer, extra }: Questions["bursts"], span: Span): HTMLElement {
  const rows = withLeads(answer.bursts, extra.leads).map((row, i): Row => ({ ...row, senders: extra.groups?.[i] ?? [] }));
  const first = rows[0]?.lead.span;
  if (!first) {
    return nothingFound(page, answer.coverage, "No bursts", "Choose a longer time range.");
  }

  const fastest = Math.max(...rows.map((row) => row.bits_per_second));
  const interval = parseSpan(first);
  const start = new Clock(page.zone, span).column("start", "Start", digitsOf(interval.from, interval.to));
  const rateCell = ({ bits_per_second: rate }: Row): Child => [meter(rate, fastest), h("span", { class: "rate" }, figure(rate, bitRate))];
  const columns: Column<Row>[] = [
    { ...start, cell: (row) => leadLink(burstRoute(page.route, row), "Show who sent it, over time", start.cell(row)) },
    textColumn("switch", "Switch"),
    { id: "out_port", title: "Port", value: (row) => row.out_port ?? row.in_port, cell: portText },
    { ...numberColumn("bits_per_second", "Rate"), cell: rateCell },
    numberColumn("packets", "Packets"),
    numberColumn("bytes", "Bytes", size),
    numberColumn("max_queue_depth", "Queue", count, "The deepest, as the switch counts it"),
    numberColumn("max_latency_ns", "Latency", duration, "The longest"),
    troubleColumn("dropped", "Dropped"),
    missingColumn,
    { id: "senders", title: "Largest senders", cell: (row) => sendersCell(page.route, row) },
  ];
  return table(page.route, { label: "Bursts", columns, rows, order: "-bits_per_second" });
}

function portText({ out_port: outPort, in_port: inPort }: Burst): Child {
  if (outPort !== null) {
    return `out ${outPort}`;
  }
  return inPort === null ? figure(null) : `in ${inPort}`;
}

/** Returns the traffic of a burst's port around its time, stacked by sender. */
function burstRoute(route: Route, { lead, switch: name }: Row): Route {
  const traffic = route.to("traffic", { switch: [name], group: route.get("group", "src") }).where(lead.filter);
  const burst = lead.span && parseSpan(lead.span);
  return burst ? traffic.during(widen(burst, surroundings * (burst.to - burst.from))) : traffic;
}

function sendersCell(route: Route, row: Row): Child {
  const links = row.senders.slice(0, 2).map((values, i) => {
    const conditions = values.map(({ filter }) => filter).filter(Boolean);
    const only = conditions.reduce((narrowed, condition) => narrowed.where(condition), burstRoute(route, row));
    const link = h(
      "a",
      { href: only.with({ group: "dst,dport" }).href, title: "Show where it sent" },
      values.map((v) => v.label).join(" · "),
    );
    return h("span", { class: "sender" }, link, " ", h("span", { class: "muted" }, share(row.flows[i]?.bytes ?? 0, row.bytes)));
  });
  return links;
}
