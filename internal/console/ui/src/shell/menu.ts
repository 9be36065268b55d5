import { type Child, h, replace } from "../lib/dom";
import { icon, type IconName } from "../parts/icons";

/** Menu is a button that opens a sheet beneath itself. Escape, or a click beside the sheet, closes it. */
export class Menu {
  readonly element: HTMLElement;
  readonly label = h("span", { class: "menu-label" });
  private readonly sheet: HTMLElement;

  constructor(name: string, symbol: IconName, onOpen: () => void) {
    const id = symbol + "-menu";
    const opener = h("button", { type: "button", popovertarget: id, title: name }, icon(symbol), this.label, icon("down"));
    this.sheet = h("div", { id, class: "sheet", popover: true, role: "dialog", "aria-label": name });
    this.sheet.addEventListener("beforetoggle", (event) => {
      if (event.newState === "open") {
        const { right, bottom } = opener.getBoundingClientRect();
        this.sheet.style.top = `${bottom}px`;
        this.sheet.style.right = `${document.documentElement.clientWidth - right}px`;
        onOpen();
      }
    });
    this.element = h("div", { class: "menu" }, opener, this.sheet);
  }

  fill(...children: Child[]): void {
    replace(this.sheet, children);
  }

  close(): void {
    this.sheet.hidePopover();
  }
}
