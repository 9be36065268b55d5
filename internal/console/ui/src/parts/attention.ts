// A live view must not change under the user's hands. These wait until it may.

let pointerIsDown = false;
addEventListener("pointerdown", (event) => (pointerIsDown = event.button === 0), { capture: true });
for (const end of ["pointerup", "pointercancel", "pointerover", "blur"]) {
  addEventListener(end, (event) => (pointerIsDown = event instanceof PointerEvent && event.buttons === 1));
}

async function waitWhile(isBusy: () => boolean, signal: AbortSignal): Promise<void> {
  while (isBusy() && !signal.aborted) {
    await new Promise((wake) => setTimeout(wake, 200));
  }
}

/** Waits for the end of a click or a drag. */
export function untilReleased(signal: AbortSignal): Promise<void> {
  return waitWhile(() => pointerIsDown, signal);
}

/** Reports whether the user reads a chart, has selected text, or points at rows that could change places. */
export function isWatched(): boolean {
  return document.querySelector(".chart.reading, .restless tbody:hover") !== null || getSelection()?.isCollapsed === false;
}

/** Waits while the page is hidden or watched. */
export function untilUnwatched(signal: AbortSignal): Promise<void> {
  return waitWhile(() => document.hidden || pointerIsDown || isWatched(), signal);
}

/** Asks the page's questions again. */
export function refresh(): void {
  dispatchEvent(new Event("refresh"));
}
