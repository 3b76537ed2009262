// Keyboard shortcuts. Everything they do can also be reached with Tab and Enter.

import { byId } from "./dom.js";
import { CLOSED, currentView, link, panelKey } from "./view.js";

/** @type {Record<string, number | undefined>} */
const STEPS = { j: 1, ArrowDown: 1, k: -1, ArrowUp: -1 };

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || !(target instanceof Element)) return;
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const step = STEPS[key];

  if (key === "Escape" && panelKey(currentView()) && !(target === search && search.value)) {
    location.hash = link(CLOSED);
  } else if (target === search && key === "ArrowDown") {
    rows()[0]?.focus();
  } else if (target.matches("input, select")) {
    return;
  } else if (key === "/") {
    search.focus();
    search.select();
  } else if (!step || (key.startsWith("Arrow") && byId("detail").contains(target)) || !move(step, target)) {
    // In the panel, and where there is no row to go to, the arrows scroll.
    return;
  }
  event.preventDefault();
}

/**
 * From the row that has the focus, or else the open one, or else to the first in sight.
 * @param {number} step
 * @param {Element} focused
 */
function move(step, focused) {
  const all = rows();
  // The address says which is open before the table has been drawn again.
  const from = all.find((row) => row === focused) ?? all.find((row) => row.hash === location.hash) ?? all.find((row) => row.ariaCurrent);
  if (!from && step < 0) return false;
  const inSight = () => all.find((row) => row.getBoundingClientRect().top > (byId("table").querySelector("th")?.getBoundingClientRect().bottom ?? 0));
  const next = from ? all[all.indexOf(from) + step] : inSight();
  // While the panel covers the table, it is the panel that moves on.
  if (byId("main").inert) next?.click();
  else (next ?? (step < 0 ? byId("search") : null))?.focus();
  return next !== undefined || step < 0;
}

function rows() {
  return /** @type {HTMLAnchorElement[]} */ ([...byId("table").querySelectorAll("tbody a")]);
}
