import { h } from "../lib/dom";
import { go, Route } from "../lib/route";
import { Zone } from "../lib/time";
import type { Page } from "../page";

const browserZone = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Returns a route's time zone, or the browser's if it names none. A name that the browser does not know gives UTC. */
export function zoneOf(route: Route): Zone {
  try {
    return new Zone(route.get("tz", browserZone));
  } catch {
    return new Zone("UTC");
  }
}

export class ZoneBox {
  readonly element = h("select", { class: "zone", "aria-label": "Time zone", title: "Time zone" });

  constructor() {
    const names = new Set([browserZone, "UTC", ...Intl.supportedValuesOf("timeZone")]);
    this.element.append(...[...names].map((name) => new Option(name)));
    this.element.addEventListener("change", () => go(new Route(location.search).with({ tz: this.element.value })));
  }

  show({ zone, quiet }: Page): void {
    if (quiet) {
      return;
    }
    this.element.value = zone.name;
    if (this.element.value !== zone.name) {
      this.element.add(new Option(zone.name, zone.name, true, true));
    }
  }
}
