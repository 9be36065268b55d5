import type { Info } from "../api/calls";
import { h, replace } from "../lib/dom";
import type { Page } from "../page";
import { copyButton } from "../parts/copy";
import { tabOf, tabs } from "../views/all";
import { themeButton } from "./theme";

export function brand(): HTMLElement {
  return h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "", width: 20, height: 20 }), "ringtap");
}

/** Header has the tabs, and names the source. */
export class Header {
  readonly element: HTMLElement;
  private readonly tabs = h("nav", { "aria-label": "Views" });
  /** link has the page's exact time range, so that it shows a colleague the same, also later on. */
  private link = location.href;

  constructor(info: Info) {
    const source = info.source ?? info.collectors.join(", ");
    this.element = h(
      "div",
      { class: "bar" },
      brand(),
      this.tabs,
      h("span", { class: "source", title: `${source}, shown by ringtap ${info.version}` }, source),
      copyButton("Copy link", () => this.link),
      themeButton(),
    );
  }

  async show({ route, range, signal }: Page): Promise<void> {
    const tab = ([view, title]: [string, string]): HTMLElement => {
      const isShown = view === tabOf(route.view);
      return h("a", { href: route.to(view).href, "aria-current": isShown && "page", "data-key": view }, title);
    };
    replace(this.tabs, [...tabs].map(tab));
    document.title = `${tabs.get(tabOf(route.view)) ?? "No such view"} · ringtap`;

    this.link = location.href;
    const span = await range.catch(() => null);
    if (span && !signal.aborted) {
      this.link = new URL(route.during(span).href, location.href).href;
    }
  }
}
