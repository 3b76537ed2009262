// A short visit in another engine, for what differs between browsers: layout, pointers and focus.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, cell, connect, drag, lostCells, newPage, repeat, rows } from "./browser.mjs";

const page = await newPage();
const client = await connect("shop");
await repeat(3, () => client.query("SELECT pg_sleep(0.05) /*route='%2Fslow'*/"));
await client.query("BEGIN; SELECT 1 AS quick; COMMIT");

test("the keyboard opens a statement and comes back", async () => {
  await page.goto(PAGE_URL);
  await becomes(() => cell(page, rows(page, "pg_sleep"), "Calls"), "3");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.locator("#detail .distribution").waitFor();
  await page.keyboard.press("Escape");
  await becomes(() => page.evaluate(() => document.activeElement.textContent), "SELECT pg_sleep($1)");
});

test("a drag selects a span", async () => {
  await drag(page, 0.2, 0.8);
  await page.locator("#plot .selected").waitFor();
  await page.getByRole("link", { name: "Clear" }).click();
  await page.locator("#plot .selected").waitFor({ state: "detached" });
});

test("every table fits a narrow window", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  for (const name of ["Routes", "Transactions", "Connections", "Statements"]) {
    await page.getByRole("link", { name, exact: true }).click();
    await page.getByRole("table", { name }).waitFor();
    assert.deepEqual(await lostCells(page), [], name);
  }
});
