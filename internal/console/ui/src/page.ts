import type { Info } from "./api/calls";
import type { Params } from "./api/client";
import type { Route } from "./lib/route";
import { exactTime, type Span, type Zone } from "./lib/time";

/** Page is one showing of a view. */
export interface Page {
  route: Route;
  info: Info;
  zone: Zone;
  /** range is the exact time range, which all questions of the page share. It is null if no record lies in an open range. */
  range: Promise<Span | null>;
  /** signal aborts when the next showing begins. */
  signal: AbortSignal;
  /** A quiet showing keeps a live view up to date. It shows no progress. */
  quiet: boolean;
  /** A fresh showing asks again what has been answered before. */
  fresh: boolean;
}

export interface View {
  element: HTMLElement;
  /** show never fails. It ends when the view has its answers, or has said why not. */
  show(page: Page): Promise<unknown>;
  /** A view that follows is shown again and again while its time range has no end. */
  follows?: boolean;
}

/** Returns the parameters that choose a route's records in a span. */
export function scopeOf(route: Route, span: Span | null): Params {
  const times = span && { since: exactTime(span.from), until: exactTime(span.to) };
  return { filter: route.get("filter"), switch: route.all("switch"), ...times };
}

/** The time range of all stored records has this for its since. */
export const everything = "all";

/** Returns a route's since, as it was typed. If it names no range, a live source shows its last minutes. */
export function sinceOf(route: Route, info: Info): string {
  const isRecent = info.live && route.get("until") === "";
  return route.get("since", isRecent ? "5m" : everything);
}
