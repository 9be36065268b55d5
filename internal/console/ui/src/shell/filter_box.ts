import type { FilterCheck } from "../api/calls";
import { ask } from "../api/client";
import { type Child, h, replace } from "../lib/dom";
import { go, Route } from "../lib/route";
import type { Page } from "../page";
import { icon, iconButton } from "../parts/icons";
import { prose } from "../parts/prose";
import { Completions } from "./completions";

/** FilterBox takes the filter. The server completes its words and finds its mistakes. */
export class FilterBox {
  readonly element: HTMLElement;
  private readonly input = h("input", {
    id: "filter",
    role: "combobox",
    "aria-label": "Filter",
    "aria-autocomplete": "list",
    "aria-describedby": "filter-mistake",
    placeholder: "Filter, such as: tcp and host 10.0.0.1 and port 443",
    autocomplete: "off",
    spellcheck: "false",
  });
  private readonly mistake = h("div", { id: "filter-mistake", role: "alert" });
  private readonly completions = new Completions(this.input, () => void this.check("typing"));
  private applied?: string;
  private checking = new AbortController();

  constructor() {
    const clear = iconButton("close", "Clear the filter", () => this.apply(""));
    const below = h("div", { class: "below" }, this.mistake, this.completions.element);
    this.element = h(
      "div",
      { class: "filter" },
      icon("filter"),
      this.input,
      h("kbd", { title: "Press / to come here" }, "/"),
      clear,
      below,
    );
    this.input.addEventListener("input", () => void this.check("typing"));
    this.input.addEventListener("keydown", (event) => this.onKey(event));
    this.input.addEventListener("blur", () => this.completions.close());
    addEventListener("keydown", (event) => this.focusOnSlash(event));
  }

  /** Leaves what is being typed alone, unless the page has another filter now. */
  show({ route }: Page): void {
    const filter = route.get("filter");
    if (filter !== this.applied) {
      this.applied = filter;
      this.input.value = filter;
      void this.check("shown");
    }
    this.markUnapplied();
  }

  private focusOnSlash(event: KeyboardEvent): void {
    const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
    if (event.key === "/" && !isTyping) {
      event.preventDefault();
      this.input.focus();
    }
  }

  private onKey(event: KeyboardEvent): void {
    if (this.completions.takeKey(event)) {
      event.preventDefault();
    } else if (event.key === "Enter") {
      void this.check("entered");
    } else if (event.key === "ArrowDown") {
      void this.check("typing");
    } else if (event.key === "Escape") {
      this.input.value = this.applied ?? "";
      void this.check("shown");
    }
  }

  private apply(filter: string): void {
    this.applied = undefined;
    go(new Route(location.search).with({ filter }));
  }

  private markUnapplied(): void {
    this.element.classList.toggle("unapplied", this.input.value.trim() !== this.applied?.trim());
  }

  private async check(occasion: "typing" | "entered" | "shown"): Promise<void> {
    this.checking.abort();
    this.checking = new AbortController();
    const { signal } = this.checking;
    const text = this.input.value;
    const cursor = this.input.selectionStart ?? text.length;
    this.markUnapplied();
    this.completions.expire();

    // If the check fails, so does the question, which says why.
    const check = await ask("filter", { text: text.slice(0, cursor), after: text.slice(cursor) }, signal).catch(() => undefined);
    if (signal.aborted) {
      return;
    }
    const mistake = check?.mistake;
    const isTyping = occasion === "typing" && document.activeElement === this.input;
    if (check && isTyping) {
      this.completions.open(check, cursor);
    } else {
      this.completions.close();
    }
    const isUnfinished = isTyping && mistake && mistake.before.length + mistake.word.length >= text.slice(0, cursor).trimEnd().length;
    const shownMistake = mistake && !isUnfinished ? mistake : null;
    replace(this.mistake, shownMistake && pointAt(shownMistake, text));
    this.input.setAttribute("aria-invalid", String(shownMistake !== null));
    if (occasion === "entered" && !mistake) {
      this.apply(text.trim());
    }
  }
}

/** Returns the filter with the wrong word marked, and what is wrong with it. */
function pointAt({ before, word, message }: NonNullable<FilterCheck["mistake"]>, text: string): Child {
  const context = 60;
  const after = text.slice(before.length + word.length);
  return [h("code", {}, before.slice(-context), h("mark", {}, word || " "), after.slice(0, context)), h("p", {}, prose(message))];
}
