// The overview's figures and tables.

import type { ClosedStream, Losses, Stream } from "../api/rows";
import { type Child, h } from "../lib/dom";
import { count, counted, packetRate, share } from "../lib/units";
import type { Page } from "../page";
import { badge } from "../parts/account";
import { Clock, figure, leadLink, numberColumn, textColumn, lossColumn, unknownLoss } from "../parts/columns";
import { prose } from "../parts/prose";
import { type Column, table } from "../parts/table";
import { type Tile, tiles } from "../parts/tiles";
import type { Books } from "./overview";

const sum = (numbers: (number | null)[]): number => numbers.reduce<number>((total, n) => total + (n ?? 0), 0);

const missingOf = ({ lost, overrun, unstored, removed }: Losses): number => lost + overrun + unstored + removed;

function missingCell(all: Losses[], isUnknown: boolean): Child {
  const missing = sum(all.map(missingOf));
  const bound = all.some((losses) => losses.at_most) ? "≤ " : "";
  const known = missing > 0 ? h("strong", { class: "warn" }, bound, figure(missing)) : figure(0);
  return isUnknown ? [missing > 0 && [known, " + "], unknownLoss()] : known;
}

const isInDoubt = ({ losses }: Books): boolean => losses?.trust === "unknown" || losses?.trust === "partial";

export function headlines(books: Books): HTMLElement {
  const { status, losses } = books;
  const all: Tile[] = [];
  if (status) {
    const { streams, unanswered } = status.answer;
    const collectors = status.answer.collectors ?? [];
    const open = streams.filter(({ state }) => state === "open");
    const rate = collectors.length > 0 ? packetRate(sum(open.map((stream) => stream.records_per_second))) : "unknown";
    all.push(["Collecting now", rate, collectors.length > 0 && counted(open.length, "open stream")]);
    all.push(["Collectors", `${collectors.length} of ${collectors.length + unanswered.length}`, "answering"]);
  }
  if (losses) {
    const { switches, coverage } = losses.answer;
    const missing = sum(switches.map(missingOf));
    const isUnknown = isInDoubt(books);
    const part = isUnknown ? "not all of it can be counted" : `${share(missing, missing + coverage.records)} of those sent`;
    all.push(["Records in the range", figure(coverage.records), "from " + counted(switches.length, "switch", "switches")]);
    all.push(["Records missing", missingCell(switches, isUnknown), part]);
  }
  return tiles(...all);
}

const clockOf = ({ zone }: Page, { span }: Books): Clock => new Clock(zone, span ?? { from: 0n, to: 0n });

/** Says why a table has no rows. Where an answer is lacking, nobody knows that there are none. */
function nothing({ failures, status }: Books, text: string): HTMLElement {
  const isUnknown = failures.length > 0 || Boolean(status?.answer.unanswered.length);
  return h("p", { class: "muted padded" }, prose(isUnknown ? "Unknown, until the problem above is solved." : text));
}

export function switchTable(page: Page, books: Books): HTMLElement {
  const stored = books.losses?.answer.switches ?? [];
  const running = books.status?.answer.switches ?? [];
  const names = new Set([...stored.map((losses) => losses.switch), ...running.map(({ name }) => name)]);
  const rows = [...names].map((name) => {
    const losses = stored.filter((one) => one.switch === name);
    const states = running.filter((one) => one.name === name); // one for each collector
    const lastRecords = states.map((state) => state.last_record).filter((time) => time !== null);
    return {
      switch: name,
      losses,
      isUnknown: losses.some((one) => one.loss_unknown) || states.some(({ stale }) => stale) || (losses.length === 0 && isInDoubt(books)),
      records: books.losses ? sum(losses.map(({ records }) => records)) : null,
      skipped: books.losses ? sum(losses.map(({ skipped }) => skipped)) : null,
      records_per_second: states.length > 0 ? sum(states.map((state) => state.records_per_second)) : null,
      last_record: lastRecords.sort().at(-1) ?? null,
      matched: states[0]?.matched ?? null,
      switch_dropped: states[0]?.switch_dropped ?? null,
    };
  });
  if (rows.length === 0) {
    return nothing(books, "No switch has sent records. Start `controller run`, or choose another time range.");
  }

  type Row = (typeof rows)[number];
  const link = (row: Row): Child =>
    leadLink(page.route.to("traffic", { switch: [row.switch], group: "src" }), "Show its traffic", row.switch);
  const missing = ({ losses, isUnknown }: Row): Child => (books.losses ? missingCell(losses, isUnknown) : figure(null));
  const columns: Column<Row>[] = [
    { ...textColumn("switch", "Switch"), cell: link },
    numberColumn("records_per_second", "Rate now", packetRate),
    numberColumn("records", "Records in the range"),
    { id: "missing", title: "Missing in the range", isNumber: true, value: ({ losses }) => sum(losses.map(missingOf)), cell: missing },
    numberColumn("skipped", "Left out", count, "Records in the range that the history is set not to keep"),
    numberColumn("matched", "Watched", count, "The switch's own count of the packets that it was to record"),
    numberColumn("switch_dropped", "Not sent", count, "Watched packets of which the switch has sent no record"),
    clockOf(page, books).column("last_record", "Last record", 0),
  ];
  return table(page.route, { label: "Switches", columns, rows, setting: "sort-switches", order: "switch" });
}

export function streamTable(page: Page, books: Books): HTMLElement {
  const known = books.status?.answer.streams ?? [];
  const isKnown = (closed: ClosedStream): boolean => known.some(({ epoch }) => epoch === closed.epoch);
  const stored = (books.losses?.answer.closed_streams ?? []).filter((closed) => !isKnown(closed));
  const asClosed = { state: "closed", lane: null, pending: 0, bad_icrc: null, records_per_second: null };
  const rows = [...known, ...stored.map((closed) => ({ ...closed, ...asClosed }))];
  if (rows.length === 0) {
    return nothing(books, "No stream is open, and none has closed in this time range.");
  }

  type Row = (typeof rows)[number];
  const lost = lossColumn("lost", "Lost", "Sent, and never arrived");
  const columns: Column<Row>[] = [
    textColumn("switch", "Switch"),
    numberColumn("lane", "Lane"),
    { ...textColumn("state", "State"), cell: stateBadge },
    numberColumn("records_per_second", "Rate now", packetRate),
    { ...numberColumn("sent", "Sent"), cell: ({ sent, exact }) => [!exact && "≥ ", figure(sent)] },
    numberColumn("collected", "Collected"),
    {
      ...lost,
      cell: (row) => [row.lost !== null && lost.cell(row), (row.loss_unknown === true || row.lost === null) && [" ", unknownLoss()]],
    },
    lossColumn("overrun", "Overrun", "Arrived, and was overwritten before it was read"),
    numberColumn("pending", "Pending", count, "Neither read nor given up yet"),
    lossColumn("unstored", "Unstored", "Collected, and not in the history"),
    lossColumn("bad_icrc", "Bad ICRC"),
    clockOf(page, books).column("opened", "Opened", 0),
  ];
  return table(page.route, { label: "Streams", columns, rows, setting: "sort-streams", order: "switch" });
}

function stateBadge({ state }: Pick<Stream, "state">): HTMLElement {
  return badge(state === "open" ? "good" : state === "closed" ? "plain" : "bad", state);
}

export function collectorTable({ route }: Page, books: Books): HTMLElement {
  const { status } = books;
  if (!status) {
    return nothing(
      books,
      "No collector's status is shown. For rates and live packets, start the console with --collector, or use serve --web.",
    );
  }
  const { collectors, unanswered, streams } = status.answer;
  const answering = (collectors ?? []).map(({ collector, device, history_error: historyError }) => {
    const own = streams.filter((stream) => stream.collector === collector);
    const total = (field: "records_per_second" | "collected" | "lost" | "overrun" | "unstored"): number => sum(own.map((s) => s[field]));
    return {
      collector,
      state: historyError === null ? badge("good", "answers") : badge("bad", "cannot store", historyError),
      engine: `${device.engine} (${device.name})`,
      streams: own.length,
      records_per_second: total("records_per_second"),
      collected: total("collected"),
      missing: total("lost") + total("overrun") + total("unstored"),
      isUnknown: own.some((stream) => stream.loss_unknown),
    };
  });
  const unknown = { engine: null, streams: null, records_per_second: null, collected: null, missing: null, isUnknown: false };
  const silent = unanswered.map(({ collector }) => ({ collector, state: badge("bad", "does not answer"), ...unknown }));

  const rows = [...answering, ...silent];
  const missing = lossColumn("missing", "Missing", "Lost, overrun or unstored");
  const columns: Column<(typeof rows)[number]>[] = [
    textColumn("collector", "Collector"),
    { id: "state", title: "State", cell: ({ state }) => state },
    textColumn("engine", "Engine"),
    numberColumn("streams", "Streams"),
    numberColumn("records_per_second", "Rate now", packetRate),
    numberColumn("collected", "Collected"),
    { ...missing, cell: (row) => [missing.cell(row), row.isUnknown && [" + ", unknownLoss()]] },
  ];
  return table(route, { label: "Collectors", columns, rows, setting: "sort-collectors", order: "collector" });
}
