// A time is a bigint of ns since the Unix epoch. A number would round it to 256 ns.

export const microsecond = 1000n;
export const millisecond = 1000n * microsecond;
export const second = 1000n * millisecond;
export const minute = 60n * second;
export const hour = 60n * minute;
export const day = 24n * hour;

/** Span holds from, and ends just before to. */
export interface Span {
  from: bigint;
  to: bigint;
}

export const earlier = (a: bigint, b: bigint): bigint => (a < b ? a : b);
export const later = (a: bigint, b: bigint): bigint => (a > b ? a : b);

/** Rounds down to a multiple of a step, also before 1970. */
export function floor(time: bigint, step: bigint): bigint {
  return time - (((time % step) + step) % step);
}

/** Reads a time as the API writes it: RFC 3339 in UTC. */
export function parseTime(text: string): bigint {
  const parts = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?Z$/.exec(text);
  if (!parts) {
    throw new Error(`the console cannot read the time "${text}": reload the page`);
  }
  const [, whole = "", fraction = ""] = parts;
  return BigInt(Date.parse(whole + "Z")) * millisecond + BigInt(fraction.padEnd(9, "0"));
}

export function parseSpan(span: { from: string; to: string }): Span {
  return { from: parseTime(span.from), to: parseTime(span.to) };
}

/** Returns how many digits after the second it takes to write some times exactly: 0, 3, 6 or 9. */
export function digitsOf(...times: bigint[]): number {
  const coarsest = [second, millisecond, microsecond].findIndex((unit) => times.every((time) => time % unit === 0n));
  return coarsest < 0 ? 9 : 3 * coarsest;
}

function dateAndClock(time: bigint, digits: number): [date: string, clock: string] {
  const whole = floor(time, second);
  const text = new Date(Number(whole / millisecond)).toISOString();
  const fraction = String(time - whole).padStart(9, "0");
  return [text.slice(0, 10), text.slice(11, 19) + (digits > 0 ? "." + fraction.slice(0, digits) : "")];
}

/** Writes a time exactly, for the API and for URLs. */
export function exactTime(time: bigint): string {
  return dateAndClock(time, digitsOf(time)).join("T") + "Z";
}

/** Returns a span with some more time at each end. */
export function widen(span: Span, margin: bigint): Span {
  return { from: span.from - margin, to: span.to + margin };
}

/** Zone writes times as a clock in one time zone shows them. */
export class Zone {
  private readonly format: Intl.DateTimeFormat;
  private last = { minute: -1n, offset: 0n };

  /** Throws a RangeError for a name that the browser does not know. */
  constructor(readonly name: string) {
    this.format = new Intl.DateTimeFormat("en", { timeZone: name, timeZoneName: "longOffset" });
  }

  /** Returns how far the zone is ahead of UTC at some time. */
  offset(time: bigint): bigint {
    const start = floor(time, minute);
    if (start !== this.last.minute) {
      const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(this.format.format(Number(start / millisecond))) ?? [];
      const size = BigInt(hours) * hour + BigInt(minutes) * minute;
      this.last = { minute: start, offset: sign === "-" ? -size : size };
    }
    return this.last.offset;
  }

  /** Returns UTC, or such as UTC+05:30. */
  label(time: bigint): string {
    const offset = this.offset(time);
    if (offset === 0n) {
      return "UTC";
    }
    const [, size] = dateAndClock(later(offset, -offset), 0);
    return (offset < 0n ? "UTC-" : "UTC+") + size.slice(0, "00:00".length);
  }

  date(time: bigint): string {
    return dateAndClock(time + this.offset(time), 0)[0];
  }

  clock(time: bigint, digits: number): string {
    return dateAndClock(time + this.offset(time), digits)[1];
  }

  dateTime(time: bigint, digits: number): string {
    return `${this.date(time)} ${this.clock(time, digits)}`;
  }

  /** Writes a span exactly. What its two ends share is written once. */
  span({ from, to }: Span): string {
    const digits = digitsOf(from, to);
    const startLabel = this.label(from) === this.label(to) ? "" : " " + this.label(from);
    const end = this.date(from) === this.date(to) ? this.clock(to, digits) : this.dateTime(to, digits);
    return `${this.dateTime(from, digits)}${startLabel} to ${end} ${this.label(to)}`;
  }
}
