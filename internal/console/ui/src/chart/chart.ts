import { type Child, h, replace } from "../lib/dom";
import { go } from "../lib/route";
import { digitsOf, earlier, floor, later, type Span } from "../lib/time";
import { counted, duration } from "../lib/units";
import { zoomedOut } from "../lib/zoom";
import type { Page } from "../page";
import { type Band, bandNames } from "./bands";
import { draw, heightOf, TimeScale } from "./draw";
import type { Plot } from "./plot";

export type Reading = [name: string, value: string, color?: string];

export interface ChartData {
  label: string;
  span: Span;
  /** The cursor and a selection take whole intervals of this length. */
  step: bigint;
  plots: Plot[];
  bands: Band[];
  legend: [label: string, color: string][];
  /** readings returns the figures of the interval that starts at some time. */
  readings: (start: bigint) => Reading[];
}

const help = "Arrow keys move the cursor, with Shift they select, Enter zooms in, and minus zooms out.";
/** A drag must be so many pixels long, or it is a click. */
const shortestDrag = 4;

/** Chart shows plots over time. The pointer or the keyboard reads its figures, and selects a time to zoom to. */
export class Chart {
  readonly element: HTMLElement;
  private readonly area: HTMLElement;
  private readonly drawing = h("div");
  private readonly marker = h("div", { class: "marker" });
  private readonly tip = h("div", { class: "tip", role: "status" });
  private scale: TimeScale;

  /** cursor is the start of the interval that is being read. A selection reaches from anchor to it. */
  private cursor?: bigint;
  private anchor?: bigint;
  private dragStart?: number;

  constructor(
    private readonly page: Page,
    private readonly data: ChartData,
  ) {
    const attributes = { class: "chart", tabindex: 0, role: "application", "aria-label": `${data.label}. ${help}`, "data-key": "chart" };
    this.area = h("div", attributes, this.drawing, this.marker, this.tip);
    this.area.style.height = `${heightOf(data.plots)}px`;
    this.element = h("figure", {}, this.area, caption(data));
    this.scale = new TimeScale(data.span, 0);

    new ResizeObserver((_, observer) => (this.area.isConnected ? this.redraw() : observer.disconnect())).observe(this.area);
    this.area.addEventListener("pointerdown", (event) => this.onPress(event));
    this.area.addEventListener("pointermove", (event) => this.read(this.intervalAt(event)));
    this.area.addEventListener("pointerup", (event) => this.onRelease(event));
    this.area.addEventListener("keydown", (event) => this.onKey(event));
    for (const end of ["pointerleave", "pointercancel", "blur"]) {
      this.area.addEventListener(end, () => this.stopReading());
    }
  }

  private redraw(): void {
    this.scale = new TimeScale(this.data.span, this.area.clientWidth);
    replace(this.drawing, draw(this.data.plots, this.data.bands, this.scale, this.page.zone));
  }

  private intervalAt({ clientX }: PointerEvent): bigint {
    return floor(this.scale.time(clientX - this.area.getBoundingClientRect().left), this.data.step);
  }

  private onPress(event: PointerEvent): void {
    if (event.button === 0) {
      this.area.setPointerCapture(event.pointerId);
      this.dragStart = event.clientX;
      this.anchor = this.intervalAt(event);
    }
  }

  private onRelease(event: PointerEvent): void {
    if (this.dragStart !== undefined && Math.abs(event.clientX - this.dragStart) >= shortestDrag) {
      this.zoomTo(this.selection(this.intervalAt(event)));
    }
    this.dragStart = undefined;
    this.anchor = undefined;
  }

  private onKey(event: KeyboardEvent): void {
    const { span, step } = this.data;
    const first = floor(span.from, step);
    const last = floor(span.to - 1n, step);
    const cursor = this.cursor ?? first;
    const targets = new Map([
      ["ArrowLeft", cursor - step],
      ["ArrowRight", cursor + step],
      ["PageUp", cursor - 10n * step],
      ["PageDown", cursor + 10n * step],
      ["Home", first],
      ["End", last],
    ]);
    const target = targets.get(event.key);
    if (event.altKey || event.ctrlKey || event.metaKey) {
      return;
    } else if (target !== undefined) {
      this.anchor = event.shiftKey ? (this.anchor ?? cursor) : undefined;
      this.read(earlier(later(target, first), last));
    } else if (event.key === "Enter") {
      this.zoomTo(this.selection(cursor));
    } else if (event.key === "-") {
      this.zoomTo(zoomedOut(span));
    } else if (event.key === "Escape") {
      this.stopReading();
    } else {
      return;
    }
    event.preventDefault();
  }

  private selection(cursor: bigint): Span {
    const { span, step } = this.data;
    const anchor = this.anchor ?? cursor;
    return { from: later(earlier(anchor, cursor), span.from), to: earlier(later(anchor, cursor) + step, span.to) };
  }

  private zoomTo(span: Span): void {
    this.stopReading();
    go(this.page.route.during(span));
  }

  private stopReading(): void {
    this.cursor = undefined;
    this.anchor = undefined;
    this.dragStart = undefined;
    this.area.classList.remove("reading");
  }

  private read(cursor: bigint): void {
    this.cursor = cursor;
    const selection = this.selection(cursor);
    const left = this.scale.x(selection.from);
    const right = this.scale.x(selection.to);
    this.area.classList.add("reading");
    this.marker.style.left = `${left}px`;
    this.marker.style.width = `${Math.max(right - left, 1)}px`;

    const isSelecting = this.anchor !== undefined && this.anchor !== cursor;
    const { zone } = this.page;
    const start = `${zone.dateTime(selection.from, digitsOf(selection.from, this.data.step))} ${zone.label(selection.from)}`;
    const length = duration(Number(selection.to - selection.from));
    const lines = isSelecting ? h("p", {}, "Zoom to " + length) : this.data.readings(cursor).map(readingLine);
    replace(this.tip, h("h3", {}, start), lines);
    const gap = 14;
    const hasRoomAtRight = right + gap + this.tip.offsetWidth < this.scale.width;
    this.tip.style.left = `${hasRoomAtRight ? right + gap : Math.max(0, left - gap - this.tip.offsetWidth)}px`;
  }
}

export function swatch(color: string): HTMLElement {
  return h("span", { class: `swatch ${color}`, "aria-hidden": "true" });
}

function readingLine([name, value, color]: Reading): Child {
  return h("p", {}, color && swatch(color), h("span", {}, name), h("b", {}, value));
}

/** Returns the reading of an interval's missing records. A most of null is unknown. */
export function missingReading(most: number | null, least = 0): Reading[] {
  if (most === null) {
    return [[bandNames.missing, least > 0 ? `unknown, at least ${counted(least, "record")}` : "unknown", "unknown"]];
  }
  return most > 0 ? [[bandNames.missing, (least === most ? "" : "up to ") + counted(most, "record"), "missing"]] : [];
}

function caption({ legend, bands, step }: ChartData): HTMLElement {
  const kinds = [...new Set(bands.map(({ kind }) => kind))];
  const entries = [...legend, ...kinds.map((kind): [string, string] => [bandNames[kind], kind])];
  return h(
    "figcaption",
    {},
    entries.map(([label, color]) => h("span", {}, swatch(color), label)),
    h("span", { class: "hint", title: help }, `Steps of ${duration(Number(step))} · drag to zoom`),
  );
}
