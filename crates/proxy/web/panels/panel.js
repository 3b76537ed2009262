// The panel's frame: beside the table, or over it in a narrow window, and where the focus goes.

import { byId, patch } from "../dom.js";
import { CLOSED, link, panelKey } from "../view.js";
import { panelContent, panelName } from "./content.js";

export class Panel {
  #element = byId("detail");
  /** As in panel.css. */
  #covers = matchMedia("(width < 1000px)");
  #key = "";
  /** Where the focus returns when the panel closes. @type {Element | null} */
  #opener = null;

  constructor() {
    this.#covers.addEventListener("change", () => this.#guard());
    // A click on what is inert arrives at its parent.
    this.#element.parentElement?.addEventListener("click", ({ target, currentTarget }) => {
      if (target === currentTarget && byId("main").inert) location.hash = link(CLOSED);
    });
  }

  /**
   * @param {View} view
   * @param {Reading | null} reading which may be of an earlier view
   * @param {boolean} isLoading
   */
  draw(view, reading, isLoading) {
    const [panel, key, focused] = [this.#element, panelKey(view), document.activeElement];
    const hadFocus = panel.contains(focused);
    if (panel.hidden !== !key) keepingInPlace(hadFocus ? this.#opener : focused, () => (panel.hidden = !key));
    panel.ariaLabel = panelName(view);
    patch(panel, key ? panelContent(view, reading, isLoading) : []);
    this.#guard();
    if (key === this.#key) return;

    this.#key = key;
    if (key) {
      if (!hadFocus) this.#opener = focused;
      panel.scrollTop = 0;
      panel.focus({ preventScroll: true });
    } else if (hadFocus) {
      const isThere = this.#opener?.isConnected && this.#opener !== document.body;
      /** @type {HTMLElement | null} */ (isThere ? this.#opener : byId("table").querySelector("[aria-current]"))?.focus({ preventScroll: true });
    }
  }

  /** What the panel covers must not take the focus. */
  #guard() {
    byId("main").inert = this.#covers.matches && !this.#element.hidden;
  }
}

/**
 * The panel changes the width of all else, and so its height. The row that the reader is at must not move.
 * @param {Element | null} row
 * @param {() => void} change
 */
function keepingInPlace(row, change) {
  const top = () => (row?.closest("tbody") ? row.getBoundingClientRect().top : 0);
  const before = top();
  change();
  scrollBy(0, top() - before);
}
