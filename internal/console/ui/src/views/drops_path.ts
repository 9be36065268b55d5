// The path of one flow, with the place where its packets died.

import type { Drop, Hop } from "../api/rows";
import { type Child, h } from "../lib/dom";
import { parseTime, type Span } from "../lib/time";
import { counted, duration } from "../lib/units";
import type { Page } from "../page";
import { badge } from "../parts/account";
import { Clock, endpoint, numberColumn } from "../parts/columns";
import { state } from "../parts/states";
import { type Column, table } from "../parts/table";

/** docs/drops.md has each doubt in full, with its remedy. */
const doubtTexts = new Map([
  ["missing_records", "the next switch's telemetry is missing"],
  ["unsent_records", "the next switch may not have sent a record"],
  ["sampled", "the history keeps only a part of the next switch's records"],
  ["no_witness", "no packet of the flow got through both before and after"],
  ["tap_changed", "the next switch's tap changed"],
  ["other_path", "it may have taken another path"],
  ["altered", "packets were merged, split or fragmented on the way"],
  ["identical", "it cannot be told from other packets"],
  ["clocks", "the switches' clocks are too far apart"],
]);

export const doubtText = (doubt: string): string => doubtTexts.get(doubt) ?? doubt;

export const placeText = ({ from, to, reason }: Drop): string => (reason === null ? `${from} → ${to}` : `Inside ${from}`);

/** A packet is its last hop, which has its fate, and all of its hops. */
type Packet = Hop & { hops: Hop[] };

/** Only so many of a flow's dead packets are listed. */
const listed = 10;

export function renderPath(page: Page, drop: Drop, hops: Hop[], span: Span): Child {
  const packets = [...Map.groupBy(hops, ({ packet }) => packet).values()].flatMap((own) =>
    own.slice(-1).map((last) => ({ ...last, hops: own })),
  );
  const ended = packets.filter((packet) => endedAt(packet, drop));
  const here = ended.length > 0 ? ended : packets.filter(({ fate }) => fate === "uncertain");
  const dead = here.find(({ fate }) => fate !== "uncertain") ?? here[0];
  if (!dead) {
    return state("empty", "This flow's hops do not show the drop", "The command below lists what is known of each of its packets.");
  }
  const note = (text: string): HTMLElement => h("p", { class: "muted padded" }, text);
  return [
    ended.length === 0 &&
      note(`${drop.from} has no record of these packets either. They may have died before it, or passed it unrecorded.`),
    strip(dead, restOfPath(dead, packets)),
    packetTable(page, here.slice(0, listed), span),
    here.length > listed && note(`These are the first ${listed} of ${counted(here.length, "packet")}.`),
  ];
}

function endedAt(packet: Packet, { from, to, reason }: Drop): boolean {
  return packet.switch === from && (reason === null ? packet.next === to : packet.drop_reason === reason);
}

/** Returns the hops that a packet did not reach, from the packet of its direction that went furthest. */
function restOfPath(dead: Packet, packets: Packet[]): Pick<Hop, "switch" | "in_port" | "out_port">[] {
  const beyond = ({ hops }: Packet): Hop[] => hops.slice(hops.findIndex((hop) => hop.switch === dead.switch) + 1);
  const sameWay = packets.filter(
    ({ src, sport, hops }) => src === dead.src && sport === dead.sport && hops.some((hop) => hop.switch === dead.switch),
  );
  const onward = sameWay.map(beyond).filter((rest) => dead.next === null || rest[0]?.switch === dead.next);
  const [furthest] = onward.sort((a, b) => b.length - a.length);
  return furthest ?? (dead.next === null ? [] : [{ switch: dead.next, in_port: null, out_port: null }]);
}

function strip(dead: Packet, rest: ReturnType<typeof restOfPath>): HTMLElement {
  const stop = (kind: string, name: string, detail: Child): HTMLElement =>
    h("li", { class: `stop ${kind}` }, h("b", {}, name), h("span", {}, detail));
  const link = (kind: string, label?: Child): HTMLElement => h("li", { class: `link ${kind}`, "aria-hidden": !label && "true" }, label);
  const ports = ({ in_port: from, out_port: to }: (typeof rest)[number]): string =>
    [from !== null && `in ${from}`, to !== null && `out ${to}`].filter(Boolean).join(" · ");

  const isInside = dead.fate === "dropped";
  const reached = dead.hops.map((hop, i) => {
    const before = dead.hops[i - 1];
    const lag = before && "+" + duration(Number(parseTime(hop.time) - parseTime(before.time)));
    const diedHere = isInside && i === dead.hops.length - 1;
    return [link("", lag), stop(diedHere ? "died" : "", hop.switch, [ports(hop), diedHere && fateBadge(dead)])];
  });
  const beyond = rest.map((hop, i) => [
    i === 0 && !isInside ? link(dead.fate === "lost" ? "died" : "doubted", fateBadge(dead)) : link("unreached"),
    stop("unreached", hop.switch, ports(hop)),
  ]);
  const source = stop("host", endpoint(dead.src, dead.sport), "source");
  const destination = stop("host unreached", endpoint(dead.dst, dead.dport), "destination");
  return h("ol", { class: "path", "aria-label": "Path" }, source, reached, beyond, link("unreached"), destination);
}

function fateBadge({ fate, drop_reason: reason, doubt }: Packet): HTMLElement {
  if (fate === "uncertain") {
    return badge("unknown", "not seen", doubtText(doubt ?? ""));
  }
  return badge("bad", reason === null ? "lost" : `dropped: ${reason}`);
}

function packetTable({ route, zone }: Page, rows: Packet[], span: Span): HTMLElement {
  const columns: Column<Packet>[] = [
    new Clock(zone, span).column("time", "Last seen", 9),
    { id: "source", title: "Source", cell: ({ src, sport }) => endpoint(src, sport) },
    { id: "destination", title: "Destination", cell: ({ dst, dport }) => endpoint(dst, dport) },
    numberColumn("ip_id", "IP ID", String),
    numberColumn("tcp_seq", "TCP sequence", String),
    numberColumn("ip_bytes", "IP bytes"),
    { id: "hops", title: "Seen at", cell: ({ hops }) => hops.map((hop) => hop.switch).join(" → ") },
    { id: "fate", title: "Fate", cell: fateBadge },
  ];
  return table(route, { label: "Packets that ended here", columns, rows, setting: "sort-packets" });
}
