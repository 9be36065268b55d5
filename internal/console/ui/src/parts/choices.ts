// Controls that change one setting of the route.

import { type Child, h } from "../lib/dom";
import { go, type Route } from "../lib/route";

export type Option = [value: string, label: string];

/** Returns a labelled list to choose from. It has the chosen value even if that came from a URL, and is none of the options. */
export function select(label: string, chosen: string, options: Option[], routeOf: (value: string) => Route): HTMLElement {
  const all: Option[] = options.some(([value]) => value === chosen) ? options : [[chosen, chosen], ...options];
  const element = focusedSelect(label) ?? h("select", { name: label });
  if (![...element.options].some(({ value }) => value === chosen)) {
    element.replaceChildren(...all.map(([value, text]) => new Option(text, value)));
  }
  element.value = chosen;
  element.onchange = () => go(routeOf(element.value));
  return element.parentElement ?? h("label", { class: "choice" }, label, element);
}

/** A list that has the focus is used again, since its user may be in the middle of typing an option's name. */
function focusedSelect(name: string): HTMLSelectElement | undefined {
  const focused = document.activeElement;
  return focused instanceof HTMLSelectElement && focused.name === name ? focused : undefined;
}

/** Returns a row of links, of which one is chosen. */
export function segments(
  label: string,
  chosen: string,
  options: [value: string, label: Child][],
  routeOf: (value: string) => Route,
): HTMLElement {
  const link = ([value, text]: [string, Child]): HTMLElement =>
    h("a", { href: routeOf(value).href, "aria-current": value === chosen && "true", "data-key": `${label} ${value}` }, text);
  return h("div", { class: "segments", role: "group", "aria-label": label }, options.map(link));
}

/** Returns the control for how many rows a list has. */
export function rowCount(route: Route, initial: string): HTMLElement {
  const options = ["20", "100", "1000", "5000"].map((count): Option => [count, count]);
  return select("Rows", route.get("rows", initial), options, (rows) => route.with({ rows }));
}

/** Returns the columns that records can be grouped by, the usual ones first. */
export function groupOptions(columns: string[]): Option[] {
  const usual = ["switch", "src", "dst", "src/24", "dst/24", "proto", "sport", "dport", "in_port", "out_port"];
  return [...new Set([...usual, ...columns])].map((column) => [column, column]);
}
