// A browser at the proxy's page, and database clients through the proxy.

import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { after } from "node:test";

const require = createRequire(import.meta.url);
const { chromium } = require("playwright-core");
const { Client } = require("pg");

export const PAGE_URL = `${process.env.PAGE_URL}/`;

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu", "--disable-quic"] });
const clients = [];
const faults = [];

after(async () => {
  await Promise.all([browser.close(), ...clients.map((client) => client.end())]);
  assert.deepEqual(faults, []);
});

/** A script error, a breach of the page's policy, a dialog or a request to elsewhere fails the run. */
export async function newPage(options = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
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

/** The text of a row's cell under a heading. */
export async function cell(page, row, heading) {
  const headings = await page.locator("#table th").allTextContents();
  return row.locator("td").nth(headings.indexOf(heading)).textContent();
}

/** Waits until `probe` gives `expected`, and shows the difference if it never does. */
export async function becomes(probe, expected) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      return assert.deepEqual(await probe(), expected);
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 40));
    }
  }
}
