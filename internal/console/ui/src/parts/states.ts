// What a panel shows in the place of an answer. Each says what to do next.

import type { Coverage } from "../api/calls";
import { Refusal } from "../api/client";
import { type Child, h } from "../lib/dom";
import type { Route } from "../lib/route";
import { counted } from "../lib/units";
import { everything, type Page, sinceOf } from "../page";
import { prose, sentence } from "./prose";

export function state(kind: "empty" | "failed" | "cancelled", title: string, advice: string, ...actions: Child[]): HTMLElement {
  const role = kind === "failed" ? "alert" : "status";
  return h("div", { class: `state ${kind}`, role }, h("h3", {}, title), h("p", {}, prose(advice)), h("div", { class: "actions" }, actions));
}

export function action(label: string, route: Route): HTMLElement {
  return h("a", { class: "button", href: route.href, "data-key": label }, label);
}

export function messageOf(error: unknown): string {
  return sentence(error instanceof Error ? error.message : String(error));
}

export function failure(error: unknown, ...actions: Child[]): HTMLElement {
  return state("failed", "No answer", messageOf(error), actions);
}

/** Returns a way to take back the setting that an error blames. */
export function undoMistake(error: unknown, route: Route): Child {
  const name = error instanceof Refusal ? error.parameter : undefined;
  if (name === "since" || name === "until" || name === "tz") {
    return action("Reset the time range", route.with({ since: null, until: null, tz: null }));
  }
  if (name === "filter") {
    return action("Clear the filter", route.with({ filter: null }));
  }
  return name !== undefined && action("Reset this view", route.to(route.view));
}

/** Returns the ways to see more records than a page does. */
export function widenings({ route, info }: Page): Child {
  const isAll = sinceOf(route, info) === everything && route.get("until") === "";
  return [
    route.get("filter") !== "" && action("Clear the filter", route.with({ filter: null })),
    route.all("switch").length > 0 && action("Show all switches", route.with({ switch: null })),
    !isAll && action("Show all stored time", route.with({ since: everything, until: null })),
  ];
}

export function noRecords(page: Page): HTMLElement {
  if (page.route.all("switch").length > 0) {
    return state("empty", "The chosen switches have no records here", "Choose other switches, or another time range.", widenings(page));
  }
  const advice = "Choose another time range. If a switch should be sending, `collector doctor` finds where its records stop.";
  return state("empty", "No records in this time range", advice, widenings(page));
}

/** Explains an answer without rows. If records did match, the title and the advice are the view's own. */
export function nothingFound(page: Page, coverage: Coverage, title: string, advice: string, ...actions: Child[]): HTMLElement {
  if (coverage.partial && coverage.matched === 0) {
    return state("failed", "A collector does not answer", "Its records may match. The note below says what to do.");
  }
  if (coverage.records === 0) {
    return noRecords(page);
  }
  if (coverage.matched === 0 && coverage.undecided > 0) {
    const lacking = `No record is known to match, and ${counted(coverage.undecided, "record")} may: the headers that the filter tests were not kept.`;
    const remedy = "For tunnels, record their inner headers with `tunnels: inner`, or import with `--tunnels inner`.";
    return state("empty", "The filter cannot tell", `${lacking} ${remedy}`, widenings(page));
  }
  if (coverage.matched === 0 && page.route.get("filter") !== "") {
    const tried = `None of the ${counted(coverage.records, "record")} in this time range passes it. Change the filter, or the range.`;
    return state("empty", "Nothing matches the filter", tried, widenings(page));
  }
  return state("empty", title, advice, actions, widenings(page));
}
