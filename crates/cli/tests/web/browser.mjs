// A browser at the proxy's page, and database clients through the proxy.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after } from "node:test";

const require = createRequire(import.meta.url);
const { chromium, firefox } = require("playwright-core");
const { Client } = require("pg");

export const PAGE_URL = `${process.env.PAGE_URL}/`;
const PATIENCE_MS = 60_000;
/** History's shortest period. */
const PERIOD_MS = 10_000;

const executablePath = process.env.BROWSER;
// This channel drives a stock Firefox, over WebDriver BiDi.
const browser = await (executablePath.endsWith("firefox-esr")
  ? firefox.launch({ executablePath, channel: "moz-firefox" })
  : chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] }));
const clients = [];
const faults = [];

after(async () => {
  await Promise.all([browser.close(), ...clients.map((client) => client.end())]);
  assert.deepEqual(faults, []);
});

/** A script error, a breach of the page's policy, a dialog or a request to elsewhere fails the run. */
export async function newPage(options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => message.text().startsWith("Failed to load resource") || faults.push(message.text()));
  page.on("response", (response) => response.status() === 404 && faults.push(`missing: ${response.url()}`));
  page.on("request", (request) => new URL(request.url()).host === new URL(PAGE_URL).host || faults.push(request.url()));
  page.on("dialog", (dialog) => {
    faults.push(`dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  return page;
}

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

export function rows(page, text) {
  return page.locator("#table tbody tr").filter({ hasText: text });
}

/** Waits for the next period of history, and gives its start. */
export async function nextPeriod() {
  const start = Date.now() - (Date.now() % PERIOD_MS) + PERIOD_MS;
  await becomes(() => Date.now() > start + 100, true);
  return new Date(start).toISOString();
}

/** Waits until the page has read the proxy afresh, and drawn that. */
export async function refreshed(page) {
  await repeat(2, () => page.waitForRequest("**/api/v1/status"));
}

/** Drags over the chart of load, between two shares of its width. */
export async function drag(page, from, to) {
  const plot = page.locator("#plot");
  await plot.getByRole("img").waitFor();
  await plot.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await plot.boundingBox();
  await page.mouse.move(Math.round(x + from * width), Math.round(y + height / 2));
  await page.mouse.down();
  await page.mouse.move(Math.round(x + to * width), Math.round(y + height / 2), { steps: 4 });
  await page.mouse.up();
}

/** The headings and cells of the first row that are hidden, cut off or outside the window. */
export function lostCells(page) {
  return page.locator("#table th, #table tbody tr:first-child td").evaluateAll((cells) =>
    cells.flatMap((cell) => {
      const { width, left, right } = cell.getBoundingClientRect();
      return width > 0 && left >= 0 && right <= innerWidth && cell.scrollWidth <= cell.clientWidth + 1 ? [] : cell.textContent;
    }),
  );
}

/** The text of a row's cell under a heading. */
export async function cell(page, row, heading) {
  const headings = await page.locator("#table th").allTextContents();
  return row.locator("td").nth(headings.indexOf(heading)).textContent();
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
