// Chromium at the proxy's page.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after } from "node:test";
import { PAGE_URL, PATIENCE_MS, repeat } from "./common.mjs";

export * from "./common.mjs";

const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");

const browser = await chromium.launch({ executablePath: process.env.BROWSER, args: ["--disable-gpu", "--disable-quic"] });
const faults = [];

after(async () => {
  await browser.close();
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

export function rows(page, text) {
  return page.locator("#table tbody tr").filter({ hasText: text });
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

/** The text of a row's cell under a heading. */
export async function cell(page, row, heading) {
  const headings = await page.locator("#table th").allTextContents();
  return row.locator("td").nth(headings.indexOf(heading)).textContent();
}
