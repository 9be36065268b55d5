// Packets, past or live.

import type { Account } from "../api/calls";
import { callURL } from "../api/client";
import { type Child, h, replace } from "../lib/dom";
import type { Route } from "../lib/route";
import { later, parseTime, type Span } from "../lib/time";
import { type Page, scopeOf, type View } from "../page";
import { type Option, rowCount, segments } from "../parts/choices";
import { Panel } from "../parts/panel";
import { action, nothingFound } from "../parts/states";
import { anonymizeChoice, downloadButton, exportParams, isAnonymized } from "./packets_download";
import { LivePackets } from "./packets_live";
import { idOf, packetList, type Row, rowsOf } from "./packets_table";

const usualRows = "100";

export function packetsView(): View {
  const panel = new Panel("Packets");
  const element = h("div");
  let live: LivePackets | undefined;

  const show = (page: Page): Promise<void> => {
    const isLive = page.route.get("when", page.info.source === null ? "live" : "past") === "live";
    const choices = [whenChoice(page, isLive), anonymizeChoice(page.route)];
    live = isLive ? (live ?? new LivePackets()) : undefined;
    const shown = live?.element ?? panel.element;
    if (shown.parentElement !== element) {
      replace(element, shown);
    }
    return live ? live.show(page, choices) : showPast(panel, page, choices);
  };
  return { element, show };
}

function whenChoice({ route }: Page, isLive: boolean): HTMLElement {
  const options: Option[] = [
    ["past", "Past"],
    ["live", "Live"],
  ];
  return segments("When", isLive ? "live" : "past", options, (when) => route.with({ when, packet: null, sort: null }));
}

function showPast(panel: Panel, page: Page, choices: Child): Promise<void> {
  const { route } = page;
  const limit = route.get("rows", usualRows);
  replace(panel.controls, rowCount(route, usualRows), choices);
  return panel.answer(page, "records", { limit }, (reply, span) => {
    const { answer, extra } = reply;
    panel.showAccount(accountOf(reply, route));
    const rows = rowsOf(answer.records, extra);
    if (rows.length === 0) {
      return nothingFound(page, answer.coverage, "No packets", "Choose a longer time range.");
    }
    const fixed = route.during(span);
    const mayHaveMore = rows.length === Number(limit);
    const last = rows.map(({ time }) => parseTime(time)).reduce(later);
    if (mayHaveMore) {
      panel.range.textContent = `The first ${limit}: ${page.zone.span({ from: span.from, to: last })}`;
    }
    const whole = h("a", { class: "button", href: callURL("export", { ...scopeOf(route, span), ...exportParams(route) }), download: true });
    whole.append("Download all in the range");
    const tools = h("div", { class: "tools" }, downloadButton(route, extra.listing, rows), mayHaveMore && [whole, next(fixed, last, span)]);
    const selection = {
      chosen: route.get("packet"),
      routeOf: (row: Row | null): Route => fixed.with({ packet: row && idOf(row) }),
    };
    return [tools, packetList(page, rows, span, selection)];
  });
}

/** A list cannot shade its gaps, so it says above itself what is missing. Its command for a capture anonymises if the downloads do. */
function accountOf(account: Account, route: Route): Account {
  const isExport = (command: string): boolean => command.split(" ")[1] === "export";
  const commands = account.commands.map((one) => (isExport(one) && isAnonymized(route) ? one + " --anonymize KEY-FILE" : one));
  const hasGaps = account.trust === "missing" || account.trust === "unknown";
  return { ...account, commands, notes: hasGaps ? [account.coverage, ...account.notes] : account.notes };
}

/** The next rows start at the time of the last one, since several packets can have that time. */
function next(route: Route, last: bigint, span: Span): Child {
  return last > span.from
    ? action("Later packets", route.with({ packet: null }).during({ from: last, to: span.to }))
    : h("span", { class: "muted" }, "All of these have the same time: list more rows to go on.");
}
