// Figures for people, each with its unit.

const whole = new Intl.NumberFormat("en");
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, maximumFractionDigits: 0, roundingPriority: "morePrecision" });

export const count = (n: number): string => whole.format(n);

export const counted = (n: number, one: string, many = one + "s"): string => `${count(n)} ${n === 1 ? one : many}`;

/** Each unit comes with how many of it make the next. */
type Units = [name: string, perNext: number][];

const powers = (base: number, ...names: string[]): Units => names.map((name) => [name, base]);

function scaled(value: number, units: Units): string {
  const [unit, ...larger] = units;
  const [name, perNext] = unit ?? ["", Infinity];
  const fillsNext = Math.abs(Number(value.toPrecision(4))) >= perNext - 0.5;
  if (fillsNext && larger.length > 0) {
    return scaled(value / perNext, larger);
  }
  return `${rounded.format(value)} ${name}`;
}

export const bitRate = (bps: number): string => scaled(bps, powers(1000, "b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"));

export const packetRate = (pps: number): string => scaled(pps, powers(1000, "pps", "kpps", "Mpps", "Gpps"));

export const size = (bytes: number): string => scaled(bytes, powers(1024, "B", "KiB", "MiB", "GiB", "TiB"));

export function duration(ns: number): string {
  const short: Units = [...powers(1000, "ns", "µs", "ms"), ["s", 60]];
  const long: Units = [
    ["min", 60],
    ["h", 24],
    ["d", 1],
  ];
  const isShort = Math.abs(ns) < 120e9; // 65 s reads better than 1.08 min
  return scaled(ns, isShort ? short : [...short, ...long]);
}

export function share(part: number, total: number): string {
  const percent = total > 0 ? (100 * part) / total : 0;
  return percent > 0 && percent < 0.1 ? "<0.1%" : percent.toFixed(1) + "%";
}
