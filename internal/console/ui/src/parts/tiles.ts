import { type Child, h } from "../lib/dom";

export type Tile = [name: string, value: Child, detail?: Child];

/** Returns a row of headline figures. */
export function tiles(...all: (Tile | false | undefined)[]): HTMLElement {
  const tile = ([name, value, detail]: Tile): HTMLElement =>
    h("div", { "data-tile": name }, h("dt", {}, name), h("dd", {}, value), detail && h("dd", { class: "detail" }, detail));
  return h("dl", { class: "tiles" }, all.filter((one) => Array.isArray(one)).map(tile));
}
