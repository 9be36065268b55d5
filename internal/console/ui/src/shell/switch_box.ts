import { button, h } from "../lib/dom";
import { go, Route } from "../lib/route";
import { counted } from "../lib/units";
import type { Page } from "../page";
import { messageOf } from "../parts/states";
import { allSwitches } from "../parts/switches";
import { Menu } from "./menu";

/** SwitchBox chooses switches, which no filter can test. */
export class SwitchBox {
  private readonly menu = new Menu("Switches", "switch", () => void this.list());
  readonly element = this.menu.element;
  private page?: Page;

  show(page: Page): void {
    this.page = page;
    const [first, ...others] = page.route.all("switch");
    this.menu.label.textContent = others.length > 0 ? counted(1 + others.length, "switch", "switches") : (first ?? "All switches");
    this.element.classList.toggle("narrowed", first !== undefined);
  }

  private async list(): Promise<void> {
    if (!this.page) {
      return;
    }
    const chosen = this.page.route.all("switch");
    const all = button("All switches", () => {
      this.menu.close();
      choose([]);
    });
    this.menu.fill(h("p", { class: "muted" }, "Looking for switches…"), all);
    try {
      const names = [...new Set([...(await allSwitches(this.page)), ...chosen])].sort();
      const boxes = names.map((name) => h("input", { type: "checkbox", value: name, checked: chosen.includes(name) }));
      const onchange = (): void => choose(boxes.filter((box) => box.checked).map((box) => box.value));
      const labels = boxes.map((box) => h("label", {}, box, box.value));
      this.menu.fill(h("div", { class: "checks", onchange }, labels), all);
    } catch (error) {
      this.menu.fill(h("p", { class: "bad" }, messageOf(error)), all);
    }
  }
}

function choose(names: string[]): void {
  go(new Route(location.search).with({ switch: names }));
}
