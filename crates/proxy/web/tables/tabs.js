// The tabs, and drawing the one that is chosen.

import { byId, patch } from "../dom.js";
import { CLOSED } from "../view.js";
import { compare } from "./compare.js";
import { connections } from "./connections.js";
import { routes } from "./routes.js";
import { statements } from "./statements.js";
import { emptyState } from "./table.js";
import { transactions } from "./transactions.js";

/** @type {Record<string, Tab<any>>} */
export const TABS = { statements, routes, transactions, connections, compare };

/**
 * @param {unknown} rows undefined if they could not be read
 * @param {Scene} scene
 */
export function drawTable(rows, scene) {
  const place = byId("table");
  const children = rows ? TABS[scene.view.tab].draw(rows, scene) : [emptyState("This table could not be read")];
  const fresh = children.find((child) => child instanceof HTMLTableElement)?.tBodies[0];
  const shown = place.querySelector("tbody");

  // A new blocker must come to the top even so.
  const question = JSON.stringify([{ ...scene.view, ...CLOSED }, fresh?.querySelectorAll(".blocker").length]);
  const isHeld = Boolean(shown && fresh && place.dataset.question === question && isScrolledInto(shown) && keepPlaces(shown, fresh));
  place.dataset.question = question;
  place.classList.toggle("held", isHeld);
  patch(place, children);
}

/** @param {Element} body */
function isScrolledInto(body) {
  return (body.firstElementChild?.getBoundingClientRect().bottom ?? 0) < 0;
}

/**
 * Gives each fresh row the place that it has now, and new ones the places of those that left, so that
 * nothing moves under the reader's eyes.
 * @param {Element} shown
 * @param {Element} fresh
 * @returns {boolean} whether that is another order
 */
function keepPlaces(shown, fresh) {
  const keyOf = (/** @type {Element} */ row) => row.getAttribute("data-key");
  const inOrder = [...fresh.children];
  const byKey = new Map(inOrder.map((row) => [keyOf(row), row]));
  const places = [...shown.children].map((row) => byKey.get(keyOf(row)));
  const placed = new Set(places);
  const newcomers = inOrder.filter((row) => !placed.has(row));
  const rows = [...places.flatMap((row) => row ?? newcomers.shift() ?? []), ...newcomers];
  fresh.replaceChildren(...rows);
  return rows.some((row, index) => row !== inOrder[index]);
}
