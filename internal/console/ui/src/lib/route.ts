import { exactTime, type Span } from "./time";

/** A change of null or of the empty text takes a setting away. */
export type Changes = Record<string, string | string[] | null>;

/** These settings apply to every view, and stay when the view changes. */
const shared = ["filter", "switch", "since", "until", "tz"];

/** Route is all that a page shows, as its URL's query holds it. It never changes. */
export class Route {
  private readonly settings: URLSearchParams;

  constructor(query: string) {
    this.settings = new URLSearchParams(query);
  }

  get view(): string {
    return this.get("view", "overview");
  }

  get href(): string {
    return "?" + this.settings.toString().replaceAll("%3A", ":").replaceAll("%2C", ",");
  }

  get(name: string, initial = ""): string {
    return this.settings.get(name) || initial;
  }

  all(name: string): string[] {
    return this.settings.getAll(name);
  }

  with(changes: Changes): Route {
    const settings = new URLSearchParams(this.settings);
    for (const [name, change] of Object.entries(changes)) {
      settings.delete(name);
      for (const value of [change || []].flat()) {
        settings.append(name, value);
      }
    }
    return new Route(settings.toString());
  }

  /** Returns another view of the same records. */
  to(view: string, changes: Changes = {}): Route {
    const kept = Object.fromEntries(shared.map((name) => [name, this.all(name)]));
    return new Route("").with({ view, ...kept, ...changes });
  }

  /** Fixes the time range. */
  during(span: Span): Route {
    return this.with({ since: exactTime(span.from), until: exactTime(span.to) });
  }

  /** Adds a condition to the filter. */
  where(condition: string): Route {
    const filter = this.get("filter").trim();
    if (filter === "" || filter === condition) {
      return this.with({ filter: condition });
    }
    const hasChoice = /\bor\b|\|\|/i.test(filter);
    return this.with({ filter: `${hasChoice ? `(${filter})` : filter} and ${condition}` });
  }
}

/** Returns the opposite of a condition that the API gave for one value. */
export function opposite(condition: string): string {
  return condition.startsWith("not ") ? condition.slice("not ".length) : "not " + condition;
}

/** Shows a route, and keeps the present one for Back. */
export function go(route: Route): void {
  if (route.href !== new Route(location.search).href) {
    history.pushState(null, "", route.href);
  }
  dispatchEvent(new Event("route"));
}
