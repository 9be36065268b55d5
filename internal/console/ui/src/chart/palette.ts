/** There are classes color-0 to color-7. */
export const colorCount = 8;

/** Palette gives groups their colours. A group keeps its colour whatever its rank, unless a higher one in its chart has the same. */
export class Palette {
  private readonly places = new Map<string, number>();

  /** Returns the class for each of at most colorCount groups. */
  colors(keys: string[]): string[] {
    const known = keys.map((key) => this.places.get(key));
    const free = [...Array(colorCount).keys()].filter((place) => !known.includes(place));
    return keys.map((key, i) => {
      const kept = known.indexOf(known[i]) === i ? known[i] : undefined;
      const place = kept ?? free.shift() ?? 0;
      this.places.set(key, place);
      return `color-${place}`;
    });
  }
}
