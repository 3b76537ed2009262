// 2,000 statements before a deploy and after it. The tests run in order, on one page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, cell, connect, drag, newPage, nextPeriod, refreshed, repeat, rows } from "./browser.mjs";

const page = await newPage();
const panel = page.getByRole("complementary");
const client = await connect("shop");
const summary = () => page.locator(".summary span").textContent();

const run = (numbers) => client.query(numbers.map((number) => `SELECT 1 AS item_${number}`).join(";"));
const range = (from, length) => Array.from({ length }, (_, index) => from + index);
const workload = () => repeat(20, (batch) => run(range(100 * batch, 100)));

const began = new Date().toISOString();
await workload();
await client.query("SELECT 1 AS only_before");
await repeat(10, () => assert.rejects(client.query("SELECT 1 / $1::int AS flaky", [0])));
await repeat(20, () => client.query("SELECT pg_sleep(0)"));
const deploy = await nextPeriod();
await workload();
await client.query("SELECT 1 / $1::int AS flaky", [1]);
await repeat(20, () => client.query("SELECT pg_sleep(0.1)"));

test("a period has all of its statements, and none is partial", async () => {
  await page.goto(`${PAGE_URL}#sort=calls`);
  await page.getByLabel("Period").selectOption("15m");
  await becomes(async () => (await summary()).split(" since ")[0], "100 of 2,003 statements");
  assert.equal(await cell(page, rows(page, "pg_sleep"), "Calls"), "40");
  await page.locator("#legend li").first().waitFor();
  assert.equal(await page.locator("#notices p, tfoot").count(), 0);
});

test("a scrolled table stays where it is while its order changes", async () => {
  await run(range(0, 90));
  await becomes(() => rows(page).filter({ has: page.getByRole("cell", { name: "3", exact: true }) }).count(), 90);
  await rows(page).nth(60).evaluate((row) => row.scrollIntoView({ block: "center" }));
  const places = () => rows(page).evaluateAll((all) => all.slice(2, 92).map((row) => [row.dataset.key, Math.round(row.getBoundingClientRect().top)]));
  const before = await places();

  const late = (await rows(page).locator(".sql").allTextContents()).slice(55, 92).map((sql) => sql.split("_")[1]);
  await run(late);
  await page.locator("#table.held").waitFor();
  await refreshed(page);
  assert.deepEqual(await places(), before);

  await page.evaluate(() => scrollTo(0, 0));
  await becomes(() => cell(page, rows(page).nth(2), "Calls"), "4");
});

test("an empty search names the period that caused it", async () => {
  await page.goto(`${PAGE_URL}#from=${deploy}&search=only_before`);
  await page.getByRole("heading", { name: /^No statement matches since / }).waitFor();
  await page.getByText("Outside this period, the search finds 1 statement.").getByRole("link", { name: "Show all time" }).click();
  await rows(page, "only_before").click();
});

test("the panel tells a period's figures from those of all time", async () => {
  await page.goto(`${page.url()}&from=${deploy}`);
  await panel.getByText("These are the figures of all time.").waitFor();
  assert.equal(await panel.locator(".sql.block").textContent(), "SELECT $1 AS only_before");

  await page.getByRole("searchbox").fill("flaky");
  await rows(page, "flaky").click();
  await panel.getByText("0 (10 in all time)").waitFor();
  const [{ first_seen }] = (await (await page.request.get(`${PAGE_URL}api/v1/statements?search=flaky`)).json()).statements;
  assert.ok((await panel.getByText("First seen").textContent()).includes(`${new Date(first_seen).toLocaleTimeString("en-GB")}, last`));
});

test("a drag selects a span for the table, and a click clears it", async () => {
  await page.goto(`${PAGE_URL}#search=pg_sleep`);
  await panel.waitFor({ state: "hidden" });
  await drag(page, 0.999, 0.001);
  await becomes(() => page.getByLabel("Period").inputValue(), "span");
  assert.ok(Date.parse(new URLSearchParams(new URL(page.url()).hash).get("from")) <= Date.parse(began));
  await becomes(async () => (await summary()).split(" from ")[0], "1 statement");

  await page.getByLabel("To", { exact: true }).fill(new Date(deploy).toLocaleString("sv").replace(" ", "T").replace(/:00$/, ""));
  await becomes(() => cell(page, rows(page, "pg_sleep"), "Calls"), "20");
  await page.locator("#plot").click({ position: { x: 20, y: 100 } });
  await becomes(() => cell(page, rows(page, "pg_sleep"), "Calls"), "40");
});

test("the keys select a span too", async () => {
  await page.mouse.move(0, 0);
  for (const key of ["ArrowLeft", "Shift+ArrowLeft", "Enter"]) await page.locator("#plot").press(key);
  await page.locator("#plot .selected").waitFor();
  assert.match(page.url(), /from=.*&to=/);
});

test("after against before names the statement that became slower", async () => {
  await page.goto(`${PAGE_URL}#tab=compare&from=${deploy}&before=${began}..${deploy}`);
  await page.getByText("2,031 calls").waitFor();
  assert.match(await rows(page).first().textContent(), /^SELECT pg_sleep\(\$1\)Slower, a regression/);
  assert.match(await rows(page, "only_before").textContent(), /Gone/);
  await page.getByLabel("Baseline").selectOption("1d");
  await page.getByText("No statement finished in the baseline").waitFor();
});

test("a period that both sides touch is counted once, and a comparison needs both sides", async () => {
  const diff = async (query) => (await page.request.get(`${PAGE_URL}api/v1/diff?${query}`)).json();
  const { statements, totals } = await (await page.request.get(`${PAGE_URL}api/v1/statements?limit=1`)).json();
  const within = statements[0].last_seen;
  const { before, after } = await diff(`before_from=${began}&before_to=${within}&from=${within}`);
  assert.equal(before.totals.calls + after.totals.calls, totals.calls);
  assert.match((await diff("since=1h")).error, /before_from and before_to/);
  assert.match((await diff(`before_from=${began}&before_to=${deploy}`)).error, /the span to judge/);
});
