// What the tests need in any browser: database clients through the proxy, and ways to wait.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after } from "node:test";

const { Client } = createRequire(import.meta.url)("pg");

export const PAGE_URL = `${process.env.PAGE_URL}/`;
export const PATIENCE_MS = 60_000;
/** History's shortest period. */
const PERIOD_MS = 10_000;

const clients = [];
after(() => Promise.all(clients.map((client) => client.end())));

export async function connect(application) {
  const client = new Client({ application_name: application });
  // The last test of a visit ends the proxy under its clients.
  client.on("error", () => {});
  await client.connect();
  clients.push(client);
  return client;
}

export async function repeat(times, action) {
  for (let index = 0; index < times; index++) await action(index);
}

/** Waits until `probe` gives `expected`, and shows the difference if it never does. */
export async function becomes(probe, expected) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return assert.deepEqual(await probe(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 40));
    }
  }
}

/** Waits for the next period of history, and gives its start. */
export async function nextPeriod() {
  const start = Date.now() - (Date.now() % PERIOD_MS) + PERIOD_MS;
  await becomes(() => Date.now() > start + 100, true);
  return new Date(start).toISOString();
}

/** Runs in the page. The headings and cells of the first row that are hidden, cut off or outside the window. */
export function lostCells() {
  return [...document.querySelectorAll("#table th, #table tbody tr:first-child td")].flatMap((cell) => {
    const { width, left, right } = cell.getBoundingClientRect();
    return width > 0 && left >= 0 && right <= innerWidth && cell.scrollWidth <= cell.clientWidth + 1 ? [] : cell.textContent;
  });
}
