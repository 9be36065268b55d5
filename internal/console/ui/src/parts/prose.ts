import { type Child, h } from "../lib/dom";

/** Begins a message of the server's with a capital, unless its first word is a name or a flag, and ends it with a stop. */
export function sentence(text: string): string {
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/[^.?]$/, "$&.");
}

/** Returns a message as a sentence, with what it has in backquotes set as code. */
export function prose(text: string): Child {
  return sentence(text)
    .split(/`([^`]+)`/)
    .map((part, i) => (i % 2 === 1 ? h("code", {}, part) : part));
}
