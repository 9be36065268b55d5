import { type Child, h } from "../lib/dom";
import type { Route } from "../lib/route";

export interface Column<Row> {
  /** id is the field's name in the command's JSON, where it has one. */
  id: string;
  title: string;
  hint?: string;
  isNumber?: boolean;
  /** value is what the rows are sorted by. A column without one cannot be sorted. */
  value?: (row: Row) => string | number | null;
  cell: (row: Row) => Child;
}

export interface Table<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  /** setting is the name under which the URL has the order, and order the one without it: an id, after "-" to descend. */
  setting?: string;
  order?: string;
  isSelected?: (row: Row) => boolean;
}

/** Returns the measure that a route's table descends by, if it is one of some. The server must then choose the top rows by it. */
export function measureOf(route: Route, measures: string[], initial: string): string {
  return measures.find((measure) => route.get("sort") === "-" + measure) ?? initial;
}

const collator = new Intl.Collator("en", { numeric: true });

/** Unknown values come last, in either direction. */
export function sorted<Row>(rows: Row[], value: (row: Row) => string | number | null, descends: boolean): Row[] {
  return rows.toSorted((rowA, rowB) => {
    const a = value(rowA);
    const b = value(rowB);
    if (a === null || b === null) {
      return Number(a === null) - Number(b === null);
    }
    const difference = typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b));
    return descends ? -difference : difference;
  });
}

/** Returns a table whose headings sort it. A click anywhere in a row follows the row's link of class "lead". */
export function table<Row>(
  route: Route,
  { label, columns, rows, setting = "sort", order: initial = "", isSelected }: Table<Row>,
): HTMLElement {
  const order = route.get(setting, initial);
  const descends = order.startsWith("-");
  const sortColumn = columns.find(({ id }) => id === order.replace(/^-/, ""));

  const heading = (column: Column<Row>): HTMLElement => {
    const isSorted = column === sortColumn;
    const nextDescends = isSorted ? !descends : column.isNumber;
    const href = route.with({ [setting]: (nextDescends ? "-" : "") + column.id }).href;
    const direction = isSorted && (descends ? "descending" : "ascending");
    const attributes = { scope: "col", class: column.isNumber && "number", title: column.hint, "aria-sort": direction };
    return h("th", attributes, column.value ? h("a", { href, "data-key": `${setting} ${column.id}` }, column.title) : column.title);
  };
  const line = (row: Row): HTMLElement => {
    const cells = columns.map(({ id, isNumber, cell }) => h("td", { class: isNumber && "number", "data-column": id }, cell(row)));
    return h("tr", { class: isSelected?.(row) && "selected" }, cells);
  };

  const body = h("tbody", { onclick: followLead }, (sortColumn?.value ? sorted(rows, sortColumn.value, descends) : rows).map(line));
  body.addEventListener("keydown", moveBetweenRows);
  return h(
    "div",
    { class: "scroller", "data-order": order },
    h("table", { "aria-label": label }, h("thead", {}, h("tr", {}, columns.map(heading))), body),
  );
}

/** Draws the table in an element anew, and leaves it scrolled as it was unless its order has changed. */
export function keepingPlace(parent: Element, redraw: () => void): void {
  const before = parent.querySelector<HTMLElement>(".scroller");
  const place = { top: before?.scrollTop, left: before?.scrollLeft };
  redraw();
  const after = parent.querySelector<HTMLElement>(".scroller");
  if (after?.dataset.order === before?.dataset.order) {
    after?.scrollTo(place);
  }
}

function followLead(event: Event): void {
  const target = event.target as Element;
  const isSelectingText = getSelection()?.isCollapsed === false;
  if (!target.closest("a, button") && !isSelectingText) {
    target.closest("tr")?.querySelector<HTMLElement>(".lead")?.click();
  }
}

function moveBetweenRows(event: KeyboardEvent): void {
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") {
    return;
  }
  const row = (event.target as Element).closest("tr");
  const next = event.key === "ArrowDown" ? row?.nextElementSibling : row?.previousElementSibling;
  next?.querySelector<HTMLElement>("a, button")?.focus();
  event.preventDefault();
}
