// Reads the proxy again and again, draws what it says, and answers the reader's actions.

import { Answers, Failure } from "./api.js";
import { drawControls, offerControls } from "./controls.js";
import { byId, html, patch } from "./dom.js";
import { findingList } from "./findings.js";
import { moment } from "./format.js";
import { alerts, notices, pulse, sources } from "./health.js";
import { onKey } from "./keys.js";
import { LoadChart } from "./load/chart.js";
import { overview } from "./overview.js";
import { Panel } from "./panels/panel.js";
import { hold, read, readHealth, readLoad, rowsFor } from "./reading.js";
import { drawTable } from "./tables/tabs.js";
import { offerThemes } from "./theme.js";
import { currentView } from "./view.js";

const REFRESH_MS = 2000;
const TYPING_MS = 120;
const ROWS_AT_A_TIME = 100;

class Page {
  #chart = new LoadChart();
  #panel = new Panel();
  #answers = new Answers();
  #limit = ROWS_AT_A_TIME;
  #allFindings = false;
  #timer = 0;
  /** Counts refreshes, since an answer to an earlier view must not be drawn over a later one. */
  #turn = 0;
  /** @type {Reading | null} */
  #shown = null;
  /** What was shown when the page was paused. @type {Reading | null} */
  #paused = null;

  start() {
    offerThemes(/** @type {HTMLSelectElement} */ (byId("theme")));
    offerControls(() => {
      this.#limit = ROWS_AT_A_TIME;
      this.#navigated(TYPING_MS);
    });
    addEventListener("keydown", onKey);
    addEventListener("click", (event) => this.#click(event));
    addEventListener("hashchange", () => this.#navigated());
    document.addEventListener("visibilitychange", () => this.#schedule(0));
    byId("pause").addEventListener("click", () => this.#togglePause());
    new ResizeObserver(() => document.documentElement.style.setProperty("--top", `${byId("bars").offsetHeight}px`)).observe(byId("bars"));
    this.#navigated();
  }

  /** The panel opens and closes at once, with what is known, whether or not the proxy answers. */
  #navigated(delay = 0) {
    const view = currentView();
    drawControls(view);
    this.#chart.follow(view);
    this.#panel.draw(view, this.#shown, true);
    this.#turn++;
    this.#after(delay);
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
    switch (button.dataset.action) {
      case "table":
        byId("tables").scrollIntoView();
        location.hash = button.value;
        break;
      case "go":
        location.hash = button.value;
        break;
      case "more":
        this.#limit += ROWS_AT_A_TIME;
        this.#refresh();
        break;
      case "findings":
        this.#allFindings = !this.#allFindings;
        if (this.#shown) patch(byId("findings"), findingList(this.#shown, this.#allFindings));
        break;
      case "copy":
        await navigator.clipboard.writeText(button.value);
        button.textContent = button.dataset.done ?? "Copied";
        break;
    }
  }

  #togglePause() {
    this.#paused = this.#paused ? null : this.#shown;
    byId("pause").textContent = this.#paused ? "Resume" : "Pause";
    if (this.#paused) hold(this.#paused);
    this.#refresh();
  }

  /** @param {number} delay */
  #after(delay) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#refresh(), delay);
  }

  /** @param {number} delay */
  #schedule(delay) {
    if (!this.#paused && !document.hidden) this.#after(delay);
  }

  async #refresh() {
    clearTimeout(this.#timer);
    const [turn, view, paused] = [++this.#turn, currentView(), this.#paused];
    const answers = (this.#answers = paused?.answers ?? this.#answers.next());
    const isLatest = () => turn === this.#turn;
    try {
      const health = await readHealth(answers, view);
      if (!isLatest()) return;
      this.#drawHealth(health);
      const reading = await read({ ...health, view, limit: this.#limit, answers, paused }, this.#shown);
      if (!isLatest()) return;
      patch(byId("problem"), []);
      this.#draw((this.#shown = reading), view);
      const load = await readLoad(reading);
      if (!isLatest()) return;
      this.#chart.show(load, reading);
      patch(byId("overview"), overview(load.chart.points, reading));
      patch(byId("notices"), notices(reading, load.chart));
    } catch (error) {
      if (!isLatest()) return;
      if (error instanceof Failure) this.#drawFailure(error, view);
      else reportError(error);
      if (error instanceof Failure && error.isFinal) return;
    }
    this.#schedule(REFRESH_MS);
  }

  /** @param {Health} health */
  #drawHealth(health) {
    const { status } = health;
    drawPulse(...pulse(health, this.#paused?.time));
    patch(byId("sources"), sources(status));
    patch(byId("build"), [`pgtally ${status.version} on ${status.io}`]);
    patch(byId("alerts"), alerts(health));
  }

  /**
   * @param {Reading} reading
   * @param {View} view which is a later one than the reading's while the proxy does not answer
   */
  #draw(reading, view) {
    patch(byId("findings"), findingList(reading, this.#allFindings));
    drawTable(rowsFor(reading, view), { ...reading, view, limit: this.#limit });
    this.#panel.draw(view, reading, false);
  }

  /**
   * @param {Failure} failure
   * @param {View} view
   */
  #drawFailure({ isRefusal, isFinal, message }, view) {
    const shown = this.#shown;
    const sentences = [
      message,
      shown && `The figures below are from ${moment(shown.tables[view.tab]?.time ?? shown.time)}.`,
      !this.#paused && !isFinal && "The page keeps trying.",
    ];
    drawPulse("lost", isRefusal ? "Refused" : "Not connected");
    patch(byId("problem"), [
      html("b", {}, isRefusal ? "The request failed. " : "The proxy does not answer. "),
      `${sentences.filter(Boolean).join(" ")} `,
      isFinal && html("a", { href: location.pathname }, "Start again"),
    ]);
    if (shown) this.#draw(shown, view);
    else this.#panel.draw(view, null, false);
  }
}

/**
 * @param {string} state
 * @param {string} text
 */
function drawPulse(state, text) {
  byId("pulse").dataset.state = state;
  patch(byId("pulse"), [text]);
  document.title = state === "alarm" || state === "lost" ? `${text} · pgtally` : "pgtally";
}

new Page().start();
