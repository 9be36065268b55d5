// Each direction of each RoCE queue pair, with its NAKs, its repeats and its congestion.

import type { Lead, Questions } from "../api/calls";
import type { QueuePair } from "../api/rows";
import { type Child, h, replace } from "../lib/dom";
import { count, duration, size } from "../lib/units";
import type { Page, View } from "../page";
import { rowCount } from "../parts/choices";
import { follow, leadLink, missingColumn, numberColumn, textColumn, troubleColumn, withLeads } from "../parts/columns";
import { Panel } from "../parts/panel";
import { nothingFound } from "../parts/states";
import { type Column, measureOf, table } from "../parts/table";

const measures = ["packets", "bytes", "operations", "naks", "rnr_wait_ns", "repeated", "wasted_bytes", "ecn_marked", "cnps", "dropped"];

export function rdmaView(): View {
  const panel = new Panel("RoCE queue pairs");
  const show = (page: Page): Promise<void> => {
    const { route } = page;
    replace(panel.controls, rowCount(route, "100"));
    const params = { by: measureOf(route, measures, "naks"), top: route.get("rows", "100") };
    return panel.answer(page, "rdma", params, (reply) => render(page, reply));
  };
  return { element: panel.element, show };
}

type Row = QueuePair & { lead: Lead };

const qpText = (qp: number | null): string => (qp === null ? "" : " QP 0x" + qp.toString(16).padStart(6, "0"));

function render(page: Page, { answer, extra }: Questions["rdma"]): HTMLElement {
  const { route } = page;
  if (answer.queue_pairs.length === 0) {
    const advice = "None of these records is RoCEv2. See that the switches watch UDP port 4791.";
    return nothingFound(page, answer.coverage, "No RoCE traffic", advice);
  }

  const end = (address: string, qp: number | null): Child => [address, h("small", {}, qpText(qp))];
  const traffic = (row: Row): Child => {
    const byOpcode = follow(route, "traffic", row.lead).with({ group: "src,roce_opcode", unit: "packets" });
    return leadLink(byOpcode, "Show both directions over time", end(row.src, row.src_qp));
  };
  const columns: Column<Row>[] = [
    { ...textColumn("src", "Source"), cell: traffic },
    { ...textColumn("dst", "Destination"), cell: (row) => end(row.dst, row.qp) },
    numberColumn("packets", "Packets"),
    numberColumn("bytes", "Bytes", size),
    numberColumn("operations", "Ops", count, "Sends, writes, reads and atomics"),
    { ...troubleColumn("naks", "NAKs", count, "Those that the source sent"), cell: naks },
    troubleColumn("rnr_wait_ns", "RNR wait", duration, "How long its RNR NAKs told the other end to wait"),
    troubleColumn("repeated", "Repeated", count, "PSNs that were sent again"),
    troubleColumn("wasted_bytes", "Wasted", size, "The bytes of the repeats"),
    numberColumn("ecn_marked", "ECN", count, "Packets with a congestion mark"),
    numberColumn("cnps", "CNPs", count, "Congestion notifications that the source sent"),
    troubleColumn("dropped", "Dropped", count, "By a switch"),
    missingColumn,
    { id: "packets_link", title: "", cell: ({ lead }) => h("a", { href: follow(route, "packets", lead).href }, "Packets") },
  ];
  // Among rows that the order leaves level, the other direction of a storm comes first.
  const rows = withLeads(answer.queue_pairs, extra.leads).sort((a, b) => b.repeated - a.repeated);
  return table(route, { label: "Queue pairs", columns, rows, order: "-naks" });
}

function naks(row: QueuePair): Child {
  const kinds = [
    [row.naks_sequence, "sequence"],
    [row.naks_rnr, "RNR"],
    [row.naks - row.naks_sequence - row.naks_rnr, "other"],
  ] as const;
  const present = kinds.filter(([number]) => number > 0).map(([number, kind]) => `${count(number)} ${kind}`);
  return [troubleColumn("naks", "").cell(row), h("small", {}, present.join(", "))];
}
