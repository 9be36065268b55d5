// What is wrong with collection, the worst first, each thing with its remedy.

import type { Problem } from "../api/rows";
import { button, type Child, h } from "../lib/dom";
import { later, microsecond, parseSpan, widen } from "../lib/time";
import { rounded } from "../lib/zoom";
import type { Page } from "../page";
import { badge, isWhole } from "../parts/account";
import { refresh } from "../parts/attention";
import { prose, sentence } from "../parts/prose";
import { action, failure, messageOf, noRecords, undoMistake } from "../parts/states";
import type { Books } from "./overview";

/** A finding is a problem with the time that it is about. */
type Finding = Problem & { when: string };

const isFault = ({ status }: Problem): boolean => status === "fault";

export function problemList(page: Page, books: Books): Child {
  const isListed = (error: unknown): boolean => books.status?.problems.some(({ detail }) => sentence(detail) === messageOf(error)) === true;
  const error = books.failures.find((one) => !isListed(one));
  const failed = error !== undefined && failure(error, undoMistake(error, page.route) || button("Ask again", refresh));
  const findings: Finding[] = [
    ...(books.losses?.answer.problems ?? []).map((problem) => ({ ...problem, when: "In this time range" })),
    ...(books.status?.problems ?? []).map((problem) => ({ ...problem, when: "Status now" })),
  ];
  if (findings.length === 0) {
    return failed || allIsWell(page, books);
  }
  const worstFirst = findings.toSorted((a, b) => Number(isFault(b)) - Number(isFault(a)));
  const bySubject = Map.groupBy(worstFirst, (finding) => finding.switch ?? finding.collector ?? "The history");
  const items = [...bySubject].map(([subject, own]) =>
    h(
      "li",
      {},
      h("div", { class: "subject" }, own.some(isFault) ? badge("bad", "Fault") : badge("warn", "Warning"), h("strong", {}, subject)),
      h("div", { class: "findings" }, findingLines(own)),
      gapLink(page, books, own[0]?.switch),
    ),
  );
  return [failed, h("ul", { class: "problems" }, items)];
}

/** A problem's words are its cause, a colon, and its remedy. */
function findingLines(findings: Finding[]): Child {
  return findings.map(({ when, detail }) => {
    const [, cause = detail, remedy] = /^(.*): (.*)$/s.exec(detail) ?? [];
    return h("p", {}, h("span", { class: "when" }, when), h("span", {}, prose(cause), " ", remedy && h("em", {}, prose(remedy))));
  });
}

function gapLink({ route }: Page, { losses }: Books, name: string | null | undefined): Child {
  const latest = losses?.answer.switches.find((one) => one.switch === name)?.latest_gap;
  if (!name || !latest) {
    return null;
  }
  const gap = parseSpan(latest);
  const around = rounded(widen(gap, later(2n * (gap.to - gap.from), 50n * microsecond)));
  return action("Show the latest gap", route.to("traffic", { switch: [name] }).during(around));
}

function allIsWell(page: Page, { status, losses }: Books): HTMLElement {
  const hasRecords = Boolean(losses?.answer.coverage.records) || Boolean(status?.answer.streams.length);
  if (!hasRecords) {
    return noRecords(page);
  }
  if (losses && !isWhole(losses)) {
    return h("p", { class: "well" }, badge("unknown", "No fault found"), sentence(losses.coverage));
  }
  const text = losses ? "No record is missing in this time range." : "The collectors report no problem.";
  return h("p", { class: "well" }, badge("good", "Nothing"), text);
}
