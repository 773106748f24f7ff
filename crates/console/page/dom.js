// Builds the page's elements. Strings only ever become text nodes, so data cannot become markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page has no #${id}`);
}

/** @typedef {"good" | "warn" | "bad" | ""} Tone */

/**
 * Sets a coloured dot and its words.
 * @param {HTMLElement} target
 * @param {Tone} tone
 * @param {string} text
 */
export function setState(target, tone, text) {
  target.className = `state ${tone}`;
  setText(target, text);
}

/**
 * Changes an element's text only if it differs, so that a refresh keeps the user's selection.
 * @param {HTMLElement} target
 * @param {string} text
 */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/**
 * @param {string} title
 * @param {() => unknown} act
 */
export function button(title, act, className = "small") {
  return Object.assign(element("button", className, title), { type: "button", onclick: act });
}

/**
 * @param {Tone} tone
 * @param {import("./types.js").Problem} problem
 */
export function note(tone, { message, line, column, help }) {
  const place = line ? `Line ${line}${column ? `, column ${column}` : ""}: ` : "";
  return element("p", `note ${tone}`, place + message, help ? element("span", "help", help) : "");
}

/**
 * Scrolls a card into view, which on a narrow screen it seldom is.
 * @param {string} id
 */
export function reveal(id) {
  byId(id, HTMLElement).scrollIntoView({ block: "nearest" });
}

/**
 * Makes a group's buttons a switch between the elements that they control.
 * @param {HTMLElement} group
 * @param {(id: string) => void} [chosen] Is told of the user's choice.
 * @returns {(id: string) => void} Shows the element with this id, and hides the others.
 */
export function switcher(group, chosen) {
  const buttons = new Map(
    [...group.querySelectorAll("button")].map((one) => [one.getAttribute("aria-controls"), one]),
  );
  const show = (/** @type {string} */ shown) => {
    for (const [id, one] of buttons) {
      one.ariaPressed = String(id === shown);
      byId(id ?? "", HTMLElement).hidden = id !== shown;
    }
  };
  for (const [id, one] of buttons) {
    one.onclick = () => {
      show(id ?? "");
      chosen?.(id ?? "");
    };
  }
  return show;
}

/**
 * Replaces children only if they read differently, so that a refresh keeps the user's selection.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function refresh(parent, children) {
  const same = children.every((child, index) => child.isEqualNode(parent.children.item(index)));
  if (!same || children.length !== parent.children.length) parent.replaceChildren(...children);
}

/**
 * A list that keeps each item's element between updates, and with it the focus and what is open.
 * @template Item
 * @param {HTMLElement} parent
 * @param {(item: Item) => string} keyOf
 * @param {(item: Item) => { root: HTMLElement, update: (item: Item) => void }} create
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, keyOf, create) {
  /** @type {Map<string, ReturnType<typeof create>>} */
  let views = new Map();
  return (items) => {
    const old = views;
    views = new Map();
    for (const item of items) {
      const view = old.get(keyOf(item)) ?? create(item);
      view.update(item);
      views.set(keyOf(item), view);
    }
    for (const [key, { root }] of old) if (!views.has(key)) root.remove();
    let next = parent.firstElementChild;
    for (const { root } of views.values()) {
      if (root === next) next = root.nextElementSibling;
      else parent.insertBefore(root, next);
    }
  };
}
