import { ask } from "../api/client";
import { button, h, replace } from "../lib/dom";
import { go, type Route } from "../lib/route";
import { digitsOf, exactTime, parseSpan, type Span } from "../lib/time";
import { duration } from "../lib/units";
import { moved, zoomedOut } from "../lib/zoom";
import { everything, type Page, sinceOf } from "../page";
import { refresh } from "../parts/attention";
import { iconButton, type IconName } from "../parts/icons";
import { messageOf } from "../parts/states";
import { Menu } from "./menu";

export const presets = new Map([
  ["1m", "Last minute"],
  ["5m", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["1d", "Last day"],
  ["7d", "Last 7 days"],
  [everything, "All stored"],
]);

/** RangeBox chooses the time range, and moves it. */
export class RangeBox {
  readonly element: HTMLElement;
  private readonly menu = new Menu("Time range", "clock", () => this.fillMenu());
  private readonly live = h("span");
  private page?: Page;
  private span: Span | null = null;

  constructor() {
    const move = (symbol: IconName, label: string, change: (span: Span) => Span): HTMLElement =>
      iconButton(symbol, label, () => {
        if (this.page && this.span) {
          go(this.page.route.during(change(this.span)));
        }
      });
    const moves = h(
      "div",
      { class: "joined" },
      move("left", "Earlier", (span) => moved(span, -1n)),
      move("zoomOut", "Zoom out", zoomedOut),
      move("right", "Later", (span) => moved(span, 1n)),
    );
    this.element = h("div", { class: "range" }, this.menu.element, moves, this.live);
  }

  async show(page: Page, follows: boolean): Promise<void> {
    this.page = page;
    const span = await page.range.catch(() => null);
    if (page.signal.aborted) {
      return;
    }
    this.span = span;
    this.menu.label.textContent = this.describe(page);
    const pause = (): void => (span ? go(page.route.during(span)) : undefined);
    const live = button("Live", pause, {
      class: "live",
      title: "The view follows new records. Press to hold it still",
      "data-key": "live",
    });
    replace(this.live, follows ? live : button("Refresh", refresh, { "data-key": "live" }));
  }

  private describe({ route, info, zone }: Page): string {
    const since = sinceOf(route, info);
    if (route.get("until") === "") {
      return presets.get(since) ?? "Since " + since;
    }
    return this.span ? `${duration(Number(this.span.to - this.span.from))} from ${zone.clock(this.span.from, 0)}` : "No time range";
  }

  private fillMenu(): void {
    const { page, span } = this;
    if (!page) {
      return;
    }
    const choose = (route: Route): void => {
      this.menu.close();
      go(route);
    };
    const buttons = [...presets].map(([since, label]) => button(label, () => choose(page.route.with({ since, until: null }))));
    this.menu.fill(h("div", { class: "presets" }, buttons), rangeForm(page, span, choose));
  }
}

/** Returns a form that takes times as the commands do. An empty end means that the range goes on. */
function rangeForm({ route, zone }: Page, span: Span | null, choose: (route: Route) => void): HTMLElement {
  const field = (name: string, time: bigint | undefined): HTMLInputElement => {
    const value = time === undefined ? route.get(name) : zone.dateTime(time, digitsOf(time));
    return h("input", { name, value, autocomplete: "off", spellcheck: "false" });
  };
  const since = field("since", span?.from);
  const until = field("until", span?.to);
  const problem = h("p", { class: "bad", role: "alert" });

  // A clock shows one hour twice each autumn, so a time that was left as it stood is sent exactly.
  const typed = (input: HTMLInputElement, time: bigint | undefined): string =>
    time !== undefined && input.value === input.defaultValue ? exactTime(time) : input.value.trim();
  const apply = async (): Promise<void> => {
    const times = { since: typed(since, span?.from), until: typed(until, span?.to), tz: zone.name };
    try {
      const { range } = await ask("range", times);
      const isClosed = range && times.since !== "" && times.until !== "";
      choose(isClosed ? route.during(parseSpan(range)) : route.with({ ...times, since: times.since || everything }));
    } catch (error) {
      problem.textContent = messageOf(error);
    }
  };
  const onsubmit = (event: Event): void => {
    event.preventDefault();
    void apply();
  };
  return h(
    "form",
    { onsubmit },
    h("label", {}, "Since", since),
    h("label", {}, "Until", until),
    h("p", { class: "muted" }, `Such as 14:03, yesterday 09:00 or 90s ago, in ${zone.name}. Leave Until empty to stay up to date.`),
    problem,
    h("button", { class: "primary" }, "Show"),
  );
}
