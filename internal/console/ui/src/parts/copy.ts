import { button } from "../lib/dom";

/** Returns a button that copies a text. Where a page may not, as without TLS off loopback, it offers the text to copy by hand. */
export function copyButton(label: string, text: () => string): HTMLButtonElement {
  const copy = async (): Promise<void> => {
    try {
      await navigator.clipboard.writeText(text());
    } catch {
      prompt("Copy this:", text());
      return;
    }
    element.textContent = "Copied";
    setTimeout(() => (element.textContent = label), 1500);
  };
  const element = button(label, () => void copy(), { class: "copy", "aria-live": "polite" });
  return element;
}
