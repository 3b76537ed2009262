// Keyboard shortcuts. Everything they do can also be reached with Tab and Enter.

import { byId } from "./dom.js";
import { CLOSED, currentView, link } from "./view.js";

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || target instanceof HTMLSelectElement) return;
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  const rows = /** @type {HTMLElement[]} */ ([...byId("table").querySelectorAll("tbody a")]);
  const position = rows.findIndex((row) => row === target);

  if (target === search) {
    if (key !== "ArrowDown") return;
    rows[0]?.focus();
  } else if (key === "/") {
    search.focus();
    search.select();
  } else if (key === "Escape" && currentView().fingerprint) {
    location.hash = link(CLOSED);
  } else if (key === "j" || (key === "ArrowDown" && position >= 0)) {
    rows[position + 1]?.focus();
  } else if ((key === "k" || key === "ArrowUp") && position >= 0) {
    (rows[position - 1] ?? search).focus();
  } else {
    return;
  }
  event.preventDefault();
}
