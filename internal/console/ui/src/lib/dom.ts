// Elements are built from nodes and text, never from markup, so that what users wrote stays text.

export type Child = Node | string | null | undefined | false | Child[];

/** Attributes that are false or undefined are left out. A function listens to the event that follows "on" in its name. */
export type Attributes = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

export function h<K extends keyof HTMLElementTagNameMap>(tag: K, attributes: Attributes = {}, ...children: Child[]) {
  return fill(document.createElement(tag), attributes, children);
}

export function svg<K extends keyof SVGElementTagNameMap>(tag: K, attributes: Attributes = {}, ...children: Child[]) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill<E extends Element>(element: E, attributes: Attributes, children: Child[]): E {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice("on".length), value);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...flatten(children));
  return element;
}

function flatten(children: Child[]): (Node | string)[] {
  return children.flatMap((child) => (Array.isArray(child) ? flatten(child) : child || []));
}

/** Replaces an element's children. If one of them had the focus, the new one with the same data-key gets it. */
export function replace(parent: Element, ...children: Child[]): void {
  const focused = document.activeElement;
  const hadFocus = parent !== focused && parent.contains(focused);
  const key = focused?.getAttribute("data-key");
  setChildren(parent, flatten(children));
  if (!hadFocus || parent.contains(document.activeElement)) {
    return;
  }
  const successor = key ? parent.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`) : null;
  (successor ?? parent.closest<HTMLElement>("[tabindex]"))?.focus({ preventScroll: true });
}

/** A child that stays is not moved, so it keeps the focus and what has been typed into it. */
function setChildren(parent: Element, nodes: (Node | string)[]): void {
  const staying = [...parent.children].find((child) => nodes.includes(child));
  if (!staying) {
    parent.replaceChildren(...nodes);
    return;
  }
  [...parent.childNodes].filter((child) => child !== staying).forEach((child) => child.remove());
  staying.before(...nodes.slice(0, nodes.indexOf(staying)));
  staying.after(...nodes.slice(nodes.indexOf(staying) + 1));
}

export function button(label: string, onclick: () => void, attributes: Attributes = {}): HTMLButtonElement {
  return h("button", { type: "button", "data-key": label, onclick, ...attributes }, label);
}
