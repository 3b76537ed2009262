// An application that tags its statements, with and without trace ids.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, cell, connect, lostCells, newPage, repeat, rows } from "./browser.mjs";

const SHARED = "SELECT $1 AS shared";

const page = await newPage();
const client = await connect("shop");

await repeat(4, async (request) => {
  const tags = `/*route='%2Forders',traceparent='00-${String(request + 1).padStart(32, "0")}-00f067aa0ba902b7-01'*/`;
  await repeat(3, () => client.query(`SELECT 1 AS shared ${tags}`));
});
await repeat(2, async (request) => {
  await client.query("BEGIN");
  await client.query("SELECT 1 AS shared /*route='%2Fpay'*/");
  await repeat(3, () => client.query("SELECT pg_sleep(0.01) /*route='%2Fpay'*/"));
  await client.query(request === 0 ? "COMMIT" : "ROLLBACK");
});

test("routes have their requests, and say when those are inferred", async () => {
  await page.goto(`${PAGE_URL}#tab=routes`);
  await becomes(() => cell(page, rows(page, "/orders"), "Requests"), "4");
  assert.equal(await cell(page, rows(page, "/orders"), "Calls a request"), "3");
  await becomes(async () => (await cell(page, rows(page, "/pay"), "Requests"))[0], "~");
});

test("a route leads to its own share of each statement, and of the load", async () => {
  await rows(page, "/orders").click();
  await becomes(() => page.locator("#table tbody .sql").allTextContents(), [SHARED]);
  assert.equal(await cell(page, rows(page, SHARED), "Calls"), "12");
  await page.getByRole("heading", { name: "Load of route=/orders" }).waitFor();
  await page.getByRole("link", { name: "Only route=/orders" }).click();
  await becomes(() => cell(page, rows(page, SHARED), "Calls"), "14");
});

test("a transaction shows its statements, and leads to them", async () => {
  await page.getByRole("link", { name: "Transactions" }).click();
  await becomes(() => cell(page, rows(page, "pg_sleep"), "Count"), "2");
  assert.equal(await cell(page, rows(page, "pg_sleep"), "Rollbacks"), "1");
  assert.equal(await cell(page, rows(page, "pg_sleep"), "Trips"), "6");
  await rows(page, "pg_sleep").click();
  await page.reload();
  const steps = page.getByRole("region", { name: "Statements, in order of first use" }).getByRole("listitem");
  await becomes(() => steps.allTextContents(), [`${SHARED}Once in each`, "SELECT pg_sleep($1)3 times on average"]);
  await steps.getByRole("link").first().click();
  await becomes(() => page.locator("#detail .sql.block").textContent(), SHARED);
});

test("a paused page searches the transactions that it holds", async () => {
  await page.getByRole("button", { name: "Pause" }).click();
  await repeat(3, (step) => client.query(["BEGIN", "SELECT 1 AS later", "COMMIT"][step]));
  await page.getByRole("searchbox").fill("later");
  await page.getByText("No transaction matches").waitFor();
  await page.getByRole("button", { name: "Resume" }).click();
  await rows(page, "AS later").waitFor();
});

test("a phone loses no column of either", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  for (const tab of ["Routes", "Transactions"]) {
    await page.goto(`${PAGE_URL}#tab=${tab.toLowerCase()}`);
    await page.getByRole("table", { name: tab }).waitFor();
    assert.deepEqual(await page.evaluate(lostCells), []);
  }
});
