import { ask } from "../api/client";
import { type Page, scopeOf } from "../page";

/** Returns the names of the switches in a page's time range, whichever it has chosen. Without a history, they are the collectors'. */
export async function allSwitches(page: Page): Promise<string[]> {
  if (page.info.source === null) {
    const { answer } = await ask("status", {});
    return answer.switches.map(({ name }) => name);
  }
  const { answer } = await ask("losses", scopeOf(page.route.with({ filter: null, switch: null }), await page.range));
  return answer.switches.map((losses) => losses.switch);
}
