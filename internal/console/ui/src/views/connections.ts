// TCP connections: how each ended, and what held it up.

import type { Lead, Questions } from "../api/calls";
import type { Connection } from "../api/rows";
import { type Child, h, replace } from "../lib/dom";
import type { Span } from "../lib/time";
import { bitRate, count, duration, size } from "../lib/units";
import type { Page, View } from "../page";
import { badge, type Tone } from "../parts/account";
import { rowCount, segments } from "../parts/choices";
import { Clock, endpoint, follow, leadLink, missingColumn, numberColumn, textColumn, troubleColumn, withLeads } from "../parts/columns";
import { Panel } from "../parts/panel";
import { action, nothingFound } from "../parts/states";
import { type Column, measureOf, table } from "../parts/table";

const measures = ["bytes", "duration_ns", "rtt_ns", "retransmissions", "zero_windows", "dropped"];

export function connectionsView(): View {
  const panel = new Panel("Connections");
  const show = (page: Page): Promise<void> => {
    const { route } = page;
    replace(panel.controls, rowCount(route, "100"));
    const params = { outcome: route.get("outcome"), by: measureOf(route, measures, "bytes"), top: route.get("rows", "100") };
    return panel.answer(page, "connections", params, (reply, span) => [outcomeChoice(page, reply), render(page, reply, span)]);
  };
  return { element: panel.element, show };
}

function outcomeChoice({ route, info }: Page, { extra }: Questions["connections"]): HTMLElement {
  const chosen = route.get("outcome");
  const option = (outcome: string): [string, Child] => {
    const isCounted = chosen === "" || chosen === outcome; // the answer counts only those that were asked for
    const number = extra.outcomes?.[outcome] ?? 0;
    const tone = number === 0 ? "faint" : toneOf(outcome) === "bad" && "bad";
    return [outcome, [outcome, isCounted && [" ", h("b", { class: tone }, count(number))]]];
  };
  return segments("Outcome", chosen, [["", "All"], ...info.outcomes.map(option)], (outcome) => route.with({ outcome }));
}

const toneOf = (outcome: string): Tone => (outcome === "open" ? "good" : outcome === "closed" ? "plain" : "bad");

export function outcomeBadge({ outcome }: Connection): HTMLElement {
  return badge(toneOf(outcome), outcome);
}

type Row = Connection & { lead: Lead };

function render(page: Page, { answer, extra }: Questions["connections"], span: Span): Child {
  const { route } = page;
  const outcome = route.get("outcome");
  if (answer.connections.length === 0 && outcome !== "") {
    const all = action("Show all outcomes", route.with({ outcome: null }));
    return nothingFound(page, answer.coverage, "No connection has this outcome", "Choose another outcome, or a longer time range.", all);
  }
  if (answer.connections.length === 0) {
    return nothingFound(page, answer.coverage, "No TCP connections", "None of these records is TCP. The Traffic view shows what they are.");
  }

  const client = (row: Row): string => endpoint(row.client, row.client_port);
  const server = (row: Row): string => endpoint(row.server, row.server_port);
  const link = (row: Row): Child => leadLink(follow(route, "connection", row.lead), "Show its plots and its packets", client(row));
  const columns: Column<Row>[] = [
    new Clock(page.zone, span).column("start", "Start", 3),
    { id: "client", title: "Client", value: client, cell: link },
    { id: "server", title: "Server", value: server, cell: server },
    { ...textColumn("outcome", "Outcome"), cell: outcomeBadge },
    numberColumn("duration_ns", "Duration", duration),
    numberColumn("bytes", "Bytes", size),
    numberColumn("data_bits_per_second", "Throughput", bitRate),
    numberColumn("rtt_ns", "RTT", duration, "The round-trip time"),
    troubleColumn("retransmissions", "Retrans.", count, "Retransmissions"),
    troubleColumn("zero_windows", "Zero win.", count, "Zero windows"),
    troubleColumn("dropped", "Dropped", count, "By a switch"),
    textColumn("limit", "Limit", "What it waited for longest"),
    missingColumn,
  ];
  return table(route, { label: "Connections", columns, rows: withLeads(answer.connections, extra.leads), order: "-bytes" });
}
