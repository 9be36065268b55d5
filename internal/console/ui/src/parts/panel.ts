import type { Account, Progress, Questions } from "../api/calls";
import { ask, callURL, type Params } from "../api/client";
import { button, type Child, h, replace } from "../lib/dom";
import { parseTime, type Span } from "../lib/time";
import { counted } from "../lib/units";
import { type Page, scopeOf } from "../page";
import { accountLines, isWhole, noteLines, trustBadge } from "./account";
import { refresh, untilReleased, untilUnwatched } from "./attention";
import { failure, noRecords, state, undoMistake } from "./states";
import { keepingPlace } from "./table";

/** Panel is a card with a title, and with the answer to one question. */
export class Panel {
  readonly element: HTMLElement;
  readonly title: HTMLElement;
  readonly controls = h("div", { class: "controls" });
  readonly range = h("span", { class: "shown-range" });
  private readonly trust = h("span", { class: "trust" });
  private readonly progress = h("div", { class: "progress" });
  private readonly notes = h("div", { class: "notes" });
  private readonly body = h("div", { class: "body" });
  private readonly footer = h("footer");
  /** The last reply serves again while only its showing changes, as when a table is sorted. */
  private last?: { url: string; reply: unknown };
  private wasCancelled = false;

  constructor(title: string) {
    this.title = h("h2", {}, title);
    const heading = h("div", { class: "heading" }, h("div", {}, this.title, this.range), this.trust, this.controls);
    const parts = [heading, this.progress, this.notes, this.body, this.footer];
    this.element = h("section", { class: "panel", "aria-label": title, tabindex: -1 }, parts);
  }

  fill(body: Child, account?: Account, footer?: Child): void {
    this.showAccount(account, footer);
    this.showBody(body);
  }

  showAccount(account?: Account, footer: Child = account && accountLines(account)): void {
    replace(this.trust, account && trustBadge(account));
    replace(this.notes, account && noteLines(account));
    replace(this.footer, footer);
  }

  private showBody(body: Child): void {
    keepingPlace(this.body, () => replace(this.body, body));
  }

  /** Asks a question about the page's records, and shows its progress and then what render makes of the reply. */
  async answer<Q extends keyof Questions>(page: Page, call: Q, params: Params, render: (reply: Questions[Q], span: Span) => Child) {
    if (page.quiet && this.wasCancelled) {
      return;
    }
    this.wasCancelled = false;
    const cancelling = new AbortController();
    const signal = AbortSignal.any([page.signal, cancelling.signal]);
    const onProgress = page.quiet ? () => undefined : this.showProgress(() => cancelling.abort());
    try {
      const span = await Promise.race([page.range, aborted(signal)]);
      const hasNoRecords = span === null && page.info.source !== null;
      const question = { ...scopeOf(page.route, span), ...params };
      const reply = hasNoRecords ? undefined : await this.recall(page, call, question, signal, (p) => onProgress(p, span));
      await (page.quiet ? untilUnwatched(signal) : untilReleased(signal));
      signal.throwIfAborted();
      this.range.textContent = span && page.zone.span(span);
      this.showAccount(reply);
      if (reply?.answer.coverage.records === 0 && isWhole(reply)) {
        replace(this.trust); // there is nothing to vouch for
      }
      this.showBody(reply && span ? render(reply, span) : noRecords(page));
    } catch (error) {
      if (page.signal.aborted) {
        return; // a newer question has the panel
      }
      this.wasCancelled = cancelling.signal.aborted;
      this.showFailure(page, error);
    }
    this.element.classList.remove("loading");
    replace(this.progress);
  }

  private async recall<Q extends keyof Questions>(page: Page, call: Q, params: Params, signal: AbortSignal, tell: (p: Progress) => void) {
    const url = callURL(call, params);
    if (url === this.last?.url && !page.fresh) {
      return this.last.reply as Questions[Q];
    }
    const reply: Questions[Q] = await ask(call, params, signal, tell);
    this.last = { url, reply };
    if (!page.quiet) {
      this.body.querySelector(".scroller")?.scrollTo(0, 0); // other rows are about to come
    }
    return reply;
  }

  private showFailure(page: Page, error: unknown): void {
    const retry = button("Ask again", refresh);
    const advice = "A shorter time range, one switch or a filter on an address makes a question quicker.";
    this.range.textContent = "";
    this.fill(this.wasCancelled ? state("cancelled", "Cancelled", advice, retry) : failure(error, undoMistake(error, page.route) || retry));
  }

  /** Dims the old answer, and shows a bar. The function that it returns moves the bar. */
  private showProgress(cancel: () => void): (progress: Progress, span: Span | null) => void {
    const bar = h("progress", { "aria-label": "Progress" });
    const text = h("span", {}, "Reading records…");
    this.element.classList.add("loading");
    replace(this.progress, bar, text, button("Cancel", cancel));
    return ({ waiting, records, reached }, span) => {
      text.textContent = waiting ? "Waiting for other questions to end…" : `Read ${counted(records, "record")}…`;
      if (reached !== null && span) {
        bar.value = Number(parseTime(reached) - span.from) / Number(span.to - span.from);
      }
    };
  }
}

function aborted(signal: AbortSignal): Promise<never> {
  return new Promise((_, reject) => signal.addEventListener("abort", () => reject(new Error("aborted"))));
}
