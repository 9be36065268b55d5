// The state of collection: what is wrong first, and then each switch, stream and collector.

import type { Questions, Status } from "../api/calls";
import { ask } from "../api/client";
import { colorCount } from "../chart/palette";
import { h, replace } from "../lib/dom";
import type { Span } from "../lib/time";
import { type Page, scopeOf, type View } from "../page";
import { commandLines } from "../parts/account";
import { untilReleased } from "../parts/attention";
import { Panel } from "../parts/panel";
import { collectorTable, headlines, streamTable, switchTable } from "./overview_ledgers";
import { problemList } from "./overview_problems";
import { layersOf, trafficChart, unitChoice, unitOf } from "./traffic_chart";

/** Books is what the collectors say now, and what the history says of the time range. A part that could not be had has a failure. */
export interface Books {
  status?: Status;
  losses?: Questions["losses"];
  span: Span | null;
  failures: unknown[];
}

export function overview(): View {
  const problems = new Panel("What is wrong");
  const figures = h("div");
  const traffic = new Panel("Traffic by switch");
  const switches = new Panel("Switches");
  const streams = new Panel("Streams");
  const collectors = new Panel("Collectors");
  problems.fill(h("p", { class: "muted padded" }, "Reading the ledgers…"));

  const showBooks = async (page: Page): Promise<void> => {
    element.classList.toggle("outdated", !page.quiet);
    const books = await readBooks(page);
    await untilReleased(page.signal);
    if (page.signal.aborted) {
      return;
    }
    element.classList.remove("outdated");
    problems.fill(problemList(page, books));
    replace(figures, headlines(books));
    switches.fill(switchTable(page, books), books.losses);
    streams.fill(streamTable(page, books), undefined, commandLines(books.status?.commands ?? []));
    collectors.fill(collectorTable(page, books));
  };
  const showTraffic = async (page: Page): Promise<void> => {
    traffic.element.hidden = page.info.source === null;
    if (traffic.element.hidden) {
      return;
    }
    replace(traffic.controls, unitChoice(page.route));
    const params = { group: "switch", by: unitOf(page.route).measure, peaks: "true", top: String(colorCount) };
    await traffic.answer(page, "series", params, (reply, span) => {
      return trafficChart(page, reply, span, layersOf(reply, page.route), "small");
    });
  };

  const ledgers = [switches.element, streams.element, collectors.element];
  const element = h("div", { class: "overview" }, problems.element, figures, traffic.element, ledgers);
  return { element, show: (page) => Promise.all([showBooks(page), showTraffic(page)]), follows: true };
}

async function readBooks({ route, info, range, signal }: Page): Promise<Books> {
  const books: Books = { span: null, failures: [] };
  const readStatus = async (): Promise<void> => {
    if (info.collectors.length > 0) {
      books.status = ofSwitches(await ask("status", {}, signal), route.all("switch"));
    }
  };
  const readLosses = async (): Promise<void> => {
    books.span = await range;
    if (books.span) {
      books.losses = await ask("losses", scopeOf(route.with({ filter: null }), books.span), signal);
    }
  };
  await Promise.all([readStatus(), readLosses()].map((reading) => reading.catch((error: unknown) => books.failures.push(error))));
  return books;
}

/** Returns the part of a status that is about some switches, or all of it if none is named. */
function ofSwitches({ answer, problems, commands }: Status, names: string[]): Status {
  const isChosen = (name: string | null): boolean => names.length === 0 || name === null || names.includes(name);
  const streams = answer.streams.filter((stream) => isChosen(stream.switch));
  const switches = answer.switches.filter(({ name }) => isChosen(name));
  return { answer: { ...answer, streams, switches }, problems: problems.filter((problem) => isChosen(problem.switch)), commands };
}
