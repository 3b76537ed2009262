// Building elements and bringing the page up to date with them. Strings only ever become text nodes.

/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * A menu for one part of the view.
 * @param {keyof View} name
 * @param {string} label
 * @param {string[][]} options each a value and its text
 * @param {string} chosen
 */
export function menu(name, label, options, chosen) {
  // The key makes a new element of the chosen option, since one that the reader has picked ignores `selected`.
  const items = options.map(([value, text]) => html("option", { value, selected: value === chosen && "", "data-key": `${value} ${value === chosen}` }, text));
  return html("select", { name, "aria-label": label }, items);
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes `parent` hold `children`, changing only what differs, so that focus, selected text and scroll
 * positions survive a refresh. An element with a `data-key` keeps its identity when it changes place.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function patch(parent, children) {
  const present = identify([...parent.childNodes]);
  const wanted = identify(nodes(children));
  for (const [identity, node] of present) {
    if (!wanted.has(identity)) node.parentNode?.removeChild(node);
  }

  let next = parent.firstChild;
  for (const [identity, fresh] of wanted) {
    const old = present.get(identity);
    if (old) update(old, fresh);
    if (old && old !== next && old.parentNode && isInUse(old)) {
      // Moving a node drops its focus and selection, so those before it move instead.
      while (next && next !== old) {
        const passed = next;
        next = next.nextSibling;
        passed.remove();
      }
    }
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? fresh, next);
  }
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children.flat()));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(visible(child)) : child;
  });
}

/**
 * Spells out control characters, and those that would turn the text around them backwards.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (character) => `\\u{${character.charCodeAt(0).toString(16)}}`);
}

/**
 * Names each node by its tag, its key and how many like it came before.
 * @param {Node[]} siblings
 */
function identify(siblings) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return new Map(
    siblings.map((node) => {
      const kind = `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
      const number = (seen.get(kind) ?? 0) + 1;
      seen.set(kind, number);
      return [`${number} ${kind}`, node];
    }),
  );
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old instanceof Element && fresh instanceof Element) {
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    patch(old, [...fresh.childNodes]);
  } else {
    old.nodeValue = fresh.nodeValue;
  }
}

/** @param {Node} node */
function isInUse(node) {
  const selection = getSelection();
  return node.contains(document.activeElement) || (selection?.isCollapsed === false && node.contains(selection.anchorNode));
}
