// Reads the proxy again and again, draws what it says, and answers the reader's actions.

import { Refusal, keyText, read } from "./api.js";
import { connectionTable } from "./connections.js";
import { detailPanel } from "./detail.js";
import { byId, html, patch } from "./dom.js";
import { findingList } from "./findings.js";
import { moment } from "./format.js";
import { onKey } from "./keys.js";
import { notices, overview, routes } from "./overview.js";
import { statementTable } from "./statements.js";
import { offerThemes } from "./theme.js";
import { currentView, link } from "./view.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 10_000;
const TYPING_MS = 120;
const ROWS_AT_A_TIME = 100;

class Page {
  #search = /** @type {HTMLInputElement} */ (byId("search"));
  #since = /** @type {HTMLSelectElement} */ (byId("since"));
  #limit = ROWS_AT_A_TIME;
  #paused = false;
  #allFindings = false;
  #timer = 0;
  #request = new AbortController();
  /** @type {{reading: import("./api.js").Reading, view: import("./view.js").View, time: number} | null} */
  #shown = null;
  /** Where the focus returns when the panel closes. @type {Element | null} */
  #opener = null;

  start() {
    offerThemes(/** @type {HTMLSelectElement} */ (byId("theme")));
    addEventListener("keydown", onKey);
    addEventListener("click", (event) => this.#click(event));
    addEventListener("hashchange", () => this.#navigated());
    document.addEventListener("visibilitychange", () => this.#schedule(0));
    byId("pause").addEventListener("click", () => this.#togglePause());
    this.#since.addEventListener("change", () => (location.hash = link({ since: this.#since.value })));
    this.#search.addEventListener("input", () => {
      history.replaceState(null, "", link({ search: this.#search.value }));
      this.#limit = ROWS_AT_A_TIME;
      this.#stop();
      this.#timer = setTimeout(() => this.#refresh(), TYPING_MS);
    });
    this.#navigated();
  }

  #navigated() {
    const { search, since } = currentView();
    if (this.#search.value !== search) this.#search.value = search;
    this.#since.value = since;
    this.#refresh();
  }

  /** @param {MouseEvent} event */
  #click({ target }) {
    if (!(target instanceof Element)) return;
    const button = target.closest("button");
    if (button) {
      this.#act(button);
    } else if (!target.closest("a") && getSelection()?.isCollapsed) {
      const anchor = target.closest("[data-opens]")?.querySelector("a");
      anchor?.focus({ preventScroll: true });
      anchor?.click();
    }
  }

  /** @param {HTMLButtonElement} button */
  async #act(button) {
    const { sort, order } = currentView();
    switch (button.dataset.action) {
      case "sort":
        location.hash = link({ sort: button.value, order: sort === button.value && order === "desc" ? "asc" : "desc" });
        break;
      case "more":
        this.#limit += ROWS_AT_A_TIME;
        this.#refresh();
        break;
      case "findings":
        this.#allFindings = !this.#allFindings;
        patch(byId("findings"), findingList(this.#shown?.reading.findings ?? [], this.#allFindings));
        break;
      case "copy":
        await navigator.clipboard.writeText(button.value);
        button.textContent = "Copied";
        break;
    }
  }

  #togglePause() {
    this.#paused = !this.#paused;
    byId("pause").textContent = this.#paused ? "Resume" : "Pause";
    this.#refresh();
  }

  /** An answer to an earlier view must not be drawn over a later one. */
  #stop() {
    clearTimeout(this.#timer);
    this.#request.abort();
  }

  /** @param {number} delay */
  #schedule(delay) {
    clearTimeout(this.#timer);
    if (!this.#paused && !document.hidden) this.#timer = setTimeout(() => this.#refresh(), delay);
  }

  async #refresh() {
    this.#stop();
    const { signal } = (this.#request = new AbortController());
    const view = currentView();
    const started = performance.now();
    const answer = await read(view, this.#limit, AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)])).catch(
      (/** @type {Error} */ error) => error,
    );
    if (signal.aborted) return;

    // A proxy that is slow to answer is asked less often.
    this.#schedule(Math.min(TIMEOUT_MS, Math.max(REFRESH_MS, 4 * (performance.now() - started))));
    if (answer instanceof Error) this.#drawProblem(answer);
    else this.#draw(answer, view);
  }

  /**
   * @param {import("./api.js").Reading} reading
   * @param {import("./view.js").View} view
   */
  #draw(reading, view) {
    const { status, points, findings, statements, connections } = reading;
    const before = this.#shown?.view;
    this.#shown = { reading, view, time: Date.now() };

    if (this.#paused) pulse("paused", `Paused at ${moment(this.#shown.time)}`);
    else if (status.ready) pulse("live", "Live");
    else pulse("draining", "Shutting down");
    patch(byId("problem"), []);
    patch(byId("routes"), routes(status));
    patch(byId("build"), [`pgtally ${status.version} on ${status.io}`]);
    patch(byId("notices"), notices(reading));
    patch(byId("overview"), overview(points));
    patch(byId("findings"), findingList(findings, this.#allFindings));
    patch(byId("tabs"), [tab("statements", "Statements", view), tab("connections", "Connections", view)]);
    this.#since.disabled = statements === null;
    if (statements) patch(byId("table"), statementTable(statements, reading, view));
    if (connections) patch(byId("table"), connectionTable(connections, status, view.search, this.#limit));

    const panel = byId("detail");
    const focused = document.activeElement;
    const focusWasInPanel = panel.contains(focused);
    panel.hidden = !view.fingerprint;
    patch(panel, view.fingerprint ? detailPanel(reading, view) : []);
    if (!before || keyText(before) === keyText(view)) return;
    if (view.fingerprint) {
      if (!focusWasInPanel) this.#opener = focused;
      panel.scrollTop = 0;
      panel.focus({ preventScroll: true });
    } else if (focusWasInPanel && this.#opener instanceof HTMLElement) {
      this.#opener.focus();
    }
  }

  /** @param {Error} error */
  #drawProblem(error) {
    const refused = error instanceof Refusal;
    pulse("lost", refused ? "Refused" : "Not connected");
    const sentences = [
      refused && error.message,
      this.#shown && `The figures below are from ${moment(this.#shown.time)}.`,
      !this.#paused && "The page keeps trying.",
    ];
    const headline = refused ? "The request failed. " : "The proxy does not answer. ";
    patch(byId("problem"), [html("b", {}, headline), sentences.filter(Boolean).join(" ")]);
  }
}

/**
 * @param {string} state
 * @param {string} text
 */
function pulse(state, text) {
  byId("pulse").dataset.state = state;
  patch(byId("pulse"), [text]);
}

/**
 * @param {string} tab
 * @param {string} name
 * @param {import("./view.js").View} view
 */
function tab(tab, name, view) {
  return html("a", { href: link({ tab }), "aria-current": view.tab === tab && "page" }, name);
}

new Page().start();
