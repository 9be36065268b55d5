import { h, replace } from "../lib/dom";
import type { Page, View } from "../page";
import { action, state } from "../parts/states";
import { burstsView } from "./bursts";
import { connectionView } from "./connection";
import { connectionsView } from "./connections";
import { dropsView } from "./drops";
import { overview } from "./overview";
import { packetsView } from "./packets";
import { rdmaView } from "./rdma";
import { trafficView } from "./traffic";

const views = new Map([
  ["overview", overview],
  ["traffic", trafficView],
  ["bursts", burstsView],
  ["connections", connectionsView],
  ["connection", connectionView],
  ["drops", dropsView],
  ["rdma", rdmaView],
  ["packets", packetsView],
]);

export const tabs = new Map([
  ["overview", "Overview"],
  ["traffic", "Traffic"],
  ["bursts", "Bursts"],
  ["connections", "Connections"],
  ["drops", "Drops"],
  ["rdma", "RDMA"],
  ["packets", "Packets"],
]);

export const tabOf = (view: string): string => (view === "connection" ? "connections" : view);

export function newView(name: string): View {
  return (views.get(name) ?? noSuchView)();
}

function noSuchView(): View {
  const element = h("section", { class: "panel" });
  const show = ({ route }: Page): Promise<void> => {
    const advice = `The link asks for "${route.view}". Choose one of the tabs.`;
    replace(element, state("failed", "There is no such view", advice, action("Show the overview", route.to("overview"))));
    return Promise.resolve();
  };
  return { element, show };
}
