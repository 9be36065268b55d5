/** There are classes color-0 to color-7. */
export const colorCount = 8;

/** Palette gives groups their colours. A group keeps its colour while it is shown, whatever becomes of its rank. */
export class Palette {
  private places = new Map<string, number>();

  /** Returns the class for each of at most colorCount groups. */
  colors(keys: string[]): string[] {
    this.places = new Map([...this.places].filter(([key]) => keys.includes(key)));
    const taken = [...this.places.values()];
    const free = [...Array(colorCount).keys()].filter((place) => !taken.includes(place));
    return keys.map((key) => {
      const place = this.places.get(key) ?? free.shift() ?? 0;
      this.places.set(key, place);
      return `color-${place}`;
    });
  }
}
