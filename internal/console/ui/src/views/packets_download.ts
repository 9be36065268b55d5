// Captures of the packets that are listed.

import { callURL, type Params, request } from "../api/client";
import { button, type Child, h } from "../lib/dom";
import { go, type Route } from "../lib/route";
import { counted } from "../lib/units";
import { messageOf } from "../parts/states";
import type { Row } from "./packets_table";

export const isAnonymized = (route: Route): boolean => route.get("anonymize") === "true";

export const exportParams = (route: Route): Params => ({ anonymize: String(isAnonymized(route)) });

export function anonymizeChoice(route: Route): HTMLElement {
  const onchange = (): void => go(route.with({ anonymize: box.checked ? "true" : null }));
  const box = h("input", { type: "checkbox", name: "anonymize", checked: isAnonymized(route), "data-key": "anonymize", onchange });
  return h("label", { class: "choice", title: "Replace the addresses, and keep their prefixes" }, box, "Anonymise downloads");
}

/** Returns a button that saves just these rows, which follow each other in their listing. */
export function downloadButton(route: Route, listing: string, rows: Row[]): Child {
  const first = Math.min(...rows.map(({ number }) => number));
  const url = callURL("export", { listing, first: String(first), count: String(rows.length), ...exportParams(route) });
  const problem = h("span", { class: "bad", role: "alert" });
  const save = async (): Promise<void> => {
    try {
      const capture = await (await request(url)).blob();
      const href = URL.createObjectURL(capture);
      h("a", { href, download: isAnonymized(route) ? "ringtap-anonymized.pcapng" : "ringtap.pcapng" }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  };
  const label = `Download ${counted(rows.length, "packet")} as pcapng`;
  return [button(label, () => void save(), { class: "primary", "data-key": "download" }), problem];
}
