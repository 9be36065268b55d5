// What an answer says of itself: how far it holds, and which command gives the same.

import type { Account, Trust } from "../api/calls";
import { type Child, h } from "../lib/dom";
import { copyButton } from "./copy";
import { prose, sentence } from "./prose";

export type Tone = "good" | "warn" | "bad" | "unknown" | "plain";

export function badge(tone: Tone, label: string, title?: string): HTMLElement {
  return h("span", { class: `badge ${tone}`, title }, label);
}

const trusts: Record<Trust, [Tone, string]> = {
  complete: ["good", "No telemetry missing"],
  open: ["good", "No telemetry missing so far"],
  unused: ["plain", "Some records not used"],
  sampled: ["plain", "A sample of the packets"],
  missing: ["warn", "Telemetry missing"],
  unknown: ["unknown", "Telemetry loss unknown"],
  partial: ["bad", "Partial answer"],
};

export const isWhole = ({ trust }: Account): boolean => trust === "complete" || trust === "open";

export function trustBadge({ trust, coverage }: Account): HTMLElement {
  return badge(...trusts[trust], sentence(coverage));
}

/** A line would otherwise break between the dashes of a flag. */
const unbroken = (word: string): Child => (word.startsWith("--") ? h("span", {}, word) : word);

export function commandLines(commands: string[]): Child {
  return commands.map((command) =>
    h(
      "div",
      { class: "command" },
      h("code", {}, command.split(/( )/).map(unbroken)),
      copyButton("Copy", () => command),
    ),
  );
}

export function noteLines({ notes, trust }: Account): Child {
  return notes.map((note) => h("p", { class: trust === "partial" ? "note bad" : "note" }, prose(note)));
}

export function accountLines({ found, coverage, commands }: Account): Child {
  return [h("p", { class: "found" }, found && sentence(found) + " ", sentence(coverage)), commandLines(commands)];
}
