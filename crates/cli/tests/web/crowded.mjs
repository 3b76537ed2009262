// More statements than the proxy keeps, sampled at a tenth, with the database and the user folded.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, cell, connect, newPage, repeat, rows } from "./browser.mjs";

const page = await newPage();
const client = await connect("reports");

const hundred = (statement) => client.query(Array.from({ length: 100 }, (_, index) => statement(index)).join(";"));
await repeat(10, () => hundred(() => "SELECT 1 AS hot"));
await repeat(54, (batch) => hundred((index) => `SELECT 1 AS cold_${batch}_${index}`));

test("what is shown and what was evicted add up to all statements", async () => {
  await page.goto(`${PAGE_URL}#sort=calls`);
  await page.locator("tfoot tr").waitFor();
  await becomes(async () => {
    const kept = /^100 of ([\d,]+) statements/.exec(await page.locator(".summary").textContent())[1];
    const evicted = await cell(page, page.locator("tfoot tr"), "Calls");
    return Number(kept.replace(",", "")) + Number(evicted.replace(",", ""));
  }, 5401);
});

test("only a hundred rows are drawn until more are asked for, and search reaches the rest", async () => {
  assert.equal(await rows(page).count(), 100);
  await page.getByRole("button", { name: "Show more" }).click();
  await becomes(() => rows(page).count(), 200);

  const { statements } = await (await page.request.get(`${PAGE_URL}api/v1/statements?order=asc&limit=1`)).json();
  const { fingerprint, query } = statements[0];
  await page.getByRole("searchbox").fill(fingerprint);
  await becomes(() => rows(page).locator(".sql").allTextContents(), [query]);
});

test("estimates are marked and counts are not", async () => {
  await page.getByRole("searchbox").fill("hot");
  const hot = rows(page, "AS hot");
  assert.equal(await cell(page, hot, "Calls"), "1,000");
  assert.match(await cell(page, hot, "p99"), /^~\d/);
  await hot.click();
  await page.getByText(/Estimated from \d+ of 1,000 calls\. With 95% confidence/).waitFor();
  assert.match(await page.getByRole("region", { name: "Callers" }).textContent(), /reports1,000 calls/);
});

test("a connection leads to its statement's entry, whose names are folded", async () => {
  await client.query("SELECT 1 AS hot");
  await page.goto(`${PAGE_URL}#tab=connections`);
  await page.locator("#detail").waitFor({ state: "hidden" });
  await rows(page, "reports, postgres on postgres").click();
  await page.locator("#detail").getByText("p*g*s on p*g*s").waitFor();
});
