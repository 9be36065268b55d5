import type { TailLine } from "../api/calls";
import { tail } from "../api/client";
import { button, type Child, h, replace } from "../lib/dom";
import { go } from "../lib/route";
import { parseTime } from "../lib/time";
import { type Page, scopeOf } from "../page";
import { refresh, isWatched, untilReleased } from "../parts/attention";
import { Panel } from "../parts/panel";
import { action, failure, state, undoMistake } from "../parts/states";
import { downloadButton } from "./packets_download";
import { idOf, packetList, type Row, rowsOf } from "./packets_table";

const keptRows = 100;

/** LivePackets lists the latest packets, the newest first. It holds still while it is paused, or a packet's fields are open. */
export class LivePackets {
  private readonly panel = new Panel("Live packets");
  readonly element = this.panel.element;
  /** rows are those that are shown. They fall behind the latest while the pointer rests on them. */
  private rows: Row[] = [];
  private latest: Row[] = [];
  private last?: TailLine;
  /** scope names the records that the rows are of. */
  private scope = "";

  show(page: Page, choices: Child): Promise<void> {
    const { route } = page;
    const scope = JSON.stringify(scopeOf(route, null));
    const isHeld = route.get("paused") !== "" || route.get("packet") !== "";
    const staysStill = isHeld && scope === this.scope && this.last !== undefined;
    this.scope = scope;
    this.element.classList.add("restless");

    const toggle = isHeld ? route.with({ paused: null, packet: null }) : route.with({ paused: "true" });
    const pause = button(isHeld ? "Resume" : "Pause", () => go(toggle), { "data-key": "pause" });
    replace(this.panel.controls, pause, choices);
    if (!staysStill) {
      this.rows = [];
      this.latest = [];
      this.last = undefined;
      void this.follow(page, isHeld);
    }
    this.render(page);
    return Promise.resolve();
  }

  /** Takes packets until the page is left, or just the first ones. */
  private async follow(page: Page, onlyFirst: boolean): Promise<void> {
    const done = new AbortController();
    try {
      for await (const line of tail(scopeOf(page.route, null), AbortSignal.any([page.signal, done.signal]))) {
        await untilReleased(page.signal);
        page.signal.throwIfAborted();
        this.take(page, line);
        if (onlyFirst && this.rows.length > 0) {
          return;
        }
      }
    } catch (error) {
      if (!page.signal.aborted) {
        const past = page.info.source !== null && action("Show past packets", page.route.with({ when: null }));
        this.panel.fill(failure(error, undoMistake(error, page.route) || [button("Ask again", refresh), past]));
      }
    } finally {
      done.abort();
    }
  }

  private take(page: Page, line: TailLine): void {
    const { records } = line.answer;
    if (records.length > 0) {
      this.latest = [...rowsOf(records, line.extra).reverse(), ...this.latest].slice(0, keptRows);
    }
    const hasNews = this.latest !== this.rows || line.coverage !== this.last?.coverage || line.trust !== this.last.trust;
    if (hasNews && !isWatched()) {
      this.rows = this.latest;
      this.last = line;
      this.render(page);
    }
  }

  private render(page: Page): void {
    const { rows, last } = this;
    const [newest] = rows;
    if (!newest || !last) {
      const advice = "They show here as they come. If none does, widen the filter, or see in the Overview that the switches send.";
      this.panel.fill(state("empty", "Waiting for packets…", advice), last);
      return;
    }
    const now = parseTime(newest.time);
    const selection = {
      chosen: page.route.get("packet"),
      routeOf: (row: Row | null) => page.route.with({ paused: "true", packet: row && idOf(row) }),
    };
    const tools = h("div", { class: "tools" }, downloadButton(page.route, last.extra.listing, rows));
    this.panel.fill([tools, packetList(page, rows, { from: now, to: now }, selection, "-time")], last);
  }
}
