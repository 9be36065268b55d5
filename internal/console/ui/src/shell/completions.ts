import type { FilterCheck } from "../api/calls";
import { h, replace } from "../lib/dom";

/** Completions is the list of words under the filter. Arrows choose one, Enter or Tab takes it, and Escape closes the list. */
export class Completions {
  readonly element = h("ul", { id: "completions", role: "listbox", "aria-label": "Words that fit here", tabindex: -1 });
  private words: string[] = [];
  private chosen = -1;
  /** The word that is being typed lies between these two places in the filter. */
  private start = 0;
  private end = 0;

  constructor(
    private readonly input: HTMLInputElement,
    private readonly onTaken: () => void,
  ) {
    input.setAttribute("aria-controls", this.element.id);
    this.element.addEventListener("mousedown", (event) => event.preventDefault()); // the input keeps the focus
    this.close();
  }

  open({ typed, completions }: Pick<FilterCheck, "typed" | "completions">, cursor: number): void {
    this.words = completions.map(({ word }) => word);
    this.start = cursor - typed.length;
    this.end = cursor;
    const options = completions.map(({ word, hint }, i) =>
      h("li", { id: `completion-${i}`, role: "option", onclick: () => this.take(i) }, h("code", {}, word), h("span", {}, hint)),
    );
    replace(this.element, options);
    this.element.setAttribute("aria-busy", "false");
    this.input.setAttribute("aria-expanded", String(options.length > 0));
    this.choose(-1);
  }

  close(): void {
    this.open({ typed: "", completions: [] }, 0);
  }

  /** The filter has changed, so no word can be taken until the next list comes. */
  expire(): void {
    this.words = [];
    this.element.setAttribute("aria-busy", "true");
    this.choose(-1);
  }

  /** Reports whether a key was for the list. */
  takeKey({ key, shiftKey }: KeyboardEvent): boolean {
    const count = this.words.length;
    const hasBegunWord = this.end > this.start;
    if (count === 0) {
      return false;
    } else if (key === "ArrowDown") {
      this.choose((this.chosen + 1) % count);
    } else if (key === "ArrowUp") {
      this.choose((Math.max(this.chosen, 0) + count - 1) % count);
    } else if (key === "Escape") {
      this.close();
    } else if (key === "Enter" && this.chosen >= 0) {
      this.take(this.chosen);
    } else if (key === "Tab" && !shiftKey && (this.chosen >= 0 || hasBegunWord)) {
      this.take(Math.max(this.chosen, 0));
    } else {
      return false;
    }
    return true;
  }

  private choose(index: number): void {
    this.chosen = index;
    [...this.element.children].forEach((option, i) => option.setAttribute("aria-selected", String(i === index)));
    const option = this.element.children.item(index);
    option?.scrollIntoView({ block: "nearest" });
    this.input.setAttribute("aria-activedescendant", option?.id ?? "");
  }

  private take(index: number): void {
    const word = this.words[index];
    if (word !== undefined) {
      this.input.setRangeText(word + " ", this.start, this.end, "end");
      this.onTaken();
    }
  }
}
