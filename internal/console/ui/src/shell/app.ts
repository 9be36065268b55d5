import type { Info } from "../api/calls";
import { ask } from "../api/client";
import { h, replace } from "../lib/dom";
import { go, Route } from "../lib/route";
import { floor, parseSpan, second, type Span } from "../lib/time";
import { everything, type Page, sinceOf, type View } from "../page";
import { untilUnwatched } from "../parts/attention";
import { newView, tabOf } from "../views/all";
import { FilterBox } from "./filter_box";
import { Header } from "./header";
import { presets, RangeBox } from "./range_box";
import { SwitchBox } from "./switch_box";
import { ZoneBox, zoneOf } from "./zone_box";

/** A view that follows waits at least so many ms between showings, and restFactor times as long as the last one took. */
const shortestRest = 2000;
const restFactor = 10;

/** App shows the view that the URL names. */
export class App {
  private readonly header: Header;
  private readonly filter = new FilterBox();
  private readonly reset = h("a", { class: "button", title: "Clear the filter, the switches and the time range" }, "Reset");
  private readonly switches = new SwitchBox();
  private readonly range = new RangeBox();
  private readonly zone = new ZoneBox();
  private readonly content = h("main", { id: "content", tabindex: -1 });

  private shown?: { page: Page; view: View };
  private showing = new AbortController();

  constructor(private readonly info: Info) {
    this.header = new Header(info);
  }

  start(parent: HTMLElement): void {
    const controls = h(
      "div",
      { class: "bar scope" },
      this.filter.element,
      this.reset,
      this.switches.element,
      this.range.element,
      this.zone.element,
    );
    replace(parent, h("header", {}, this.header.element, controls), this.content);
    parent.addEventListener("click", followLink);
    addEventListener("popstate", () => void this.show("route"));
    addEventListener("route", () => void this.show("route"));
    addEventListener("refresh", () => void this.show("refresh"));
    addEventListener("login", () => this.showing.abort());
    void this.show("route");
  }

  private async show(cause: "route" | "refresh" | "follow"): Promise<void> {
    this.showing.abort();
    this.showing = new AbortController();
    const { signal } = this.showing;
    const route = new Route(location.search);
    const before = this.shown;
    const keepsRange = cause === "route" && before && hasSameRecords(before.page.route, route);
    const range = keepsRange ? before.page.range : this.resolveRange(route);
    const page: Page = { route, info: this.info, zone: zoneOf(route), range, signal, quiet: cause === "follow", fresh: cause !== "route" };

    const view = before?.page.route.view === route.view ? before.view : newView(route.view);
    if (view !== before?.view) {
      replace(this.content, view.element);
      scrollTo(0, 0);
    }
    this.shown = { page, view };

    const follows = view.follows === true && this.info.live && route.get("until") === "";
    const start = performance.now();
    this.content.setAttribute("aria-busy", String(!page.quiet));
    this.filter.show(page);
    this.showReset(route);
    this.switches.show(page);
    this.zone.show(page);
    await Promise.all([this.header.show(page), this.range.show(page, follows), view.show(page)]);
    if (!signal.aborted) {
      this.content.setAttribute("aria-busy", "false");
    }
    if (follows) {
      await this.follow(signal, Math.max(shortestRest, restFactor * (performance.now() - start)));
    }
  }

  private showReset(route: Route): void {
    const whole = route.with({ filter: null, switch: null, since: null, until: null });
    this.reset.href = whole.to(tabOf(route.view)).href;
    this.reset.hidden = whole.href === route.href;
  }

  private async follow(signal: AbortSignal, rest: number): Promise<void> {
    await new Promise((wake) => setTimeout(wake, rest));
    await untilUnwatched(signal);
    if (!signal.aborted) {
      void this.show("follow");
    }
  }

  private async resolveRange(route: Route): Promise<Span | null> {
    if (this.info.source === null) {
      return null;
    }
    const since = sinceOf(route, this.info);
    const times = { since: since === everything ? "" : since, until: route.get("until"), tz: zoneOf(route).name };
    const { range, stored } = await ask("range", times);
    const span = range && parseSpan(range);
    const followsClock = span && presets.has(since) && range.from !== stored?.from;
    return followsClock ? { ...span, from: floor(span.from, second) } : span;
  }
}

/** Reports whether two routes differ only in how they show the same records, as in the order of a table. */
function hasSameRecords(a: Route, b: Route): boolean {
  return a.href !== b.href && a.to(a.view).href === b.to(b.view).href;
}

/** Shows a link to another route without loading the page again. */
function followLink(event: MouseEvent): void {
  const href = (event.target as Element).closest("a")?.getAttribute("href");
  const wantsNewTab = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (href?.startsWith("?") && !wantsNewTab) {
    event.preventDefault();
    go(new Route(href));
  }
}
