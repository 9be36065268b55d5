// Traffic over time, stacked by any column, with the top groups beneath.

import type { GroupValue, Questions } from "../api/calls";
import type { Group } from "../api/rows";
import { swatch } from "../chart/chart";
import { colorCount } from "../chart/palette";
import { type Child, h, replace } from "../lib/dom";
import { go, opposite, type Route } from "../lib/route";
import type { Span } from "../lib/time";
import { bitRate, count, duration, packetRate, share, size } from "../lib/units";
import type { Page, View } from "../page";
import { groupOptions, rowCount, select } from "../parts/choices";
import { meter, numberColumn, troubleColumn } from "../parts/columns";
import { iconButton } from "../parts/icons";
import { Panel } from "../parts/panel";
import { nothingFound } from "../parts/states";
import { allSwitches } from "../parts/switches";
import { type Column, measureOf, table } from "../parts/table";
import { type GroupLayer, labelOf, layersOf, trafficChart, unitChoice, unitOf } from "./traffic_chart";

const measures = ["bytes", "packets", "max_latency_ns", "max_queue_depth", "dropped"];

export function trafficView(): View {
  const panel = new Panel("Traffic");
  panel.element.classList.add("restless");
  const show = (page: Page): Promise<void> => {
    const { route } = page;
    const group = route.get("group", "switch");
    const by = measureOf(route, measures, unitOf(route).measure);
    if (!page.quiet) {
      replace(panel.controls, groupChoices(page, group), rowCount(route, "20"), unitChoice(route));
    }
    const params = { group, by, peaks: "true", top: String(colorCount), listed: route.get("rows", "20") };
    return panel.answer(page, "series", params, (reply, span) => render(page, reply, span, layersOf(reply, route)));
  };
  return { element: panel.element, show, follows: true };
}

function groupChoices({ route, info }: Page, group: string): Child {
  const [first = "", ...rest] = group.split(",");
  const second = rest.join(",");
  const options = groupOptions(info.columns);
  const by = (...columns: string[]): Route => route.with({ group: [...new Set(columns)].filter(Boolean).join(",") });
  return [
    select("Stack by", first, options, (column) => by(column, second)),
    select("and", second, [["", "nothing else"], ...options], (column) => by(first, column)),
  ];
}

function render(page: Page, reply: Questions["series"], span: Span, layers: GroupLayer[]): Child {
  const chart = trafficChart(page, reply, span, layers, "full");
  if (reply.extra.groups.length === 0) {
    // The chart stays, since its bands may say why nothing is here.
    return [nothingFound(page, reply.answer.coverage, "No traffic", "Choose a longer time range."), chart];
  }
  return [chart, topTable(page, reply, layers)];
}

interface Row {
  sums: Group;
  values: GroupValue[];
  color: string;
}

function topTable(page: Page, { extra }: Questions["series"], layers: GroupLayer[]): HTMLElement {
  const { measure } = unitOf(page.route);
  const total = extra.totals.series.reduce((sum, interval) => sum + interval[measure], 0);
  const rows = extra.top.top.map((sums, i): Row => ({ sums, values: extra.groups[i] ?? [], color: layers[i]?.color ?? "other" }));

  const keys = (extra.groups[0] ?? []).map(({ column }, i): Column<Row> => {
    const cell = (row: Row): Child => h("span", { class: "value" }, i === 0 && swatch(row.color), valueCell(page, row, i));
    return { id: column, title: column, value: ({ sums }) => sums[column] ?? null, cell };
  });
  const shareCell = ({ sums }: Row): Child => [meter(sums[measure], total), h("span", { class: "share" }, share(sums[measure], total))];
  const figures: Column<Group>[] = [
    numberColumn("bytes", "Bytes", size),
    numberColumn("bits_per_second", "Mean rate", bitRate),
    numberColumn("packets", "Packets"),
    numberColumn("packets_per_second", "Packet rate", packetRate),
    numberColumn("max_queue_depth", "Deepest queue"),
    numberColumn("max_latency_ns", "Longest latency", duration),
    troubleColumn("dropped", "Dropped", count, "By a switch"),
  ];
  const columns = [...keys, { id: "share", title: `Share of ${measure}`, isNumber: true, cell: shareCell }, ...figures.map(ofSums)];
  return table(page.route, { label: "Top groups", columns, rows, order: "-" + measure });
}

function ofSums(column: Column<Group>): Column<Row> {
  return { ...column, value: ({ sums }) => column.value?.(sums) ?? null, cell: ({ sums }) => column.cell(sums) };
}

/** Returns a value as a link that filters by it, with a button that hides it. */
function valueCell(page: Page, { sums, values }: Row, index: number): Child {
  const { route } = page;
  const value = values[index] ?? { column: "", label: "", filter: "" };
  const { column, filter } = value;
  const text = labelOf(value, sums);
  const cell = (only: Route, hide: () => void): Child => [
    h("a", { href: only.href, title: "Show only " + text, "data-key": `only ${column} ${text}` }, text),
    iconButton("hide", "Hide " + text, hide),
  ];
  if (column === "switch") {
    return route.all("switch").length === 1 ? text : cell(route.with({ switch: [text] }), () => void hideSwitch(page, text));
  }
  return filter === "" ? text : cell(route.where(filter), () => go(route.where(opposite(filter))));
}

/** No filter tests the switch, so all the others are chosen. The last one stays, since a choice of none means all. */
async function hideSwitch(page: Page, name: string): Promise<void> {
  const chosen = page.route.all("switch");
  const all = chosen.length > 0 ? chosen : await allSwitches(page).catch(() => []);
  const others = all.filter((other) => other !== name);
  if (others.length > 0) {
    go(page.route.with({ switch: others }));
  }
}
