// One reader's visit. The tests run in order, on one page.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, cell, connect, lostCells, newPage, repeat, rows } from "./browser.mjs";

const page = await newPage({ colorScheme: "light", permissions: ["clipboard-read", "clipboard-write"] });
const shop = await connect("shop");
const panel = page.getByRole("complementary", { name: "Statement" });
const search = page.getByRole("searchbox");

const SLOW = "SELECT pg_sleep($1)";
const FREQUENT = "SELECT $1 AS frequent";
const FAILING = "SELECT $1 / $2";

const statements = () => page.locator("#table tbody .sql").allTextContents();
const focused = () => page.evaluate(() => document.activeElement.textContent);

test("the empty page says where to connect", async () => {
  const response = await page.goto(PAGE_URL);
  assert.match(response.headers()["content-security-policy"], /^default-src 'none'; /);
  assert.doesNotMatch(response.headers()["content-security-policy"], /unsafe|\*|https?:/);
  await page.getByText(`psql -h 127.0.0.1 -p ${process.env.PGPORT} -c 'SELECT 1'`).waitFor();
});

test("statements appear by themselves, heaviest first, with exact counts", async () => {
  await repeat(3, () => shop.query("SELECT pg_sleep(0.2) /*controller='orders'*/"));
  await repeat(7, () => shop.query("SELECT 1 AS frequent"));
  await repeat(5, () => assert.rejects(shop.query("SELECT 1 / 0")));
  await becomes(() => cell(page, rows(page, FAILING), "Errors"), "5");
  assert.equal(await cell(page, rows(page, FREQUENT), "Calls"), "7");
  assert.equal((await statements())[0], SLOW);
  assert.doesNotMatch(await page.locator("#table").textContent(), /~|Other/);
});

test("on a fresh page the down arrow selects the first row", async () => {
  await page.keyboard.press("ArrowDown");
  assert.equal(await focused(), SLOW);
});

test("a heading sorts, and sorts back", async () => {
  const calls = page.getByRole("button", { name: "Calls", exact: true });
  await calls.click();
  await becomes(statements, [FREQUENT, FAILING, SLOW]);
  await calls.press("Enter");
  await becomes(statements, [SLOW, FAILING, FREQUENT]);
  assert.equal(await page.locator("th[aria-sort=ascending]").textContent(), "Calls");
  await page.goBack();
  await becomes(statements, [FREQUENT, FAILING, SLOW]);
});

test("focus and selected text stay with a row that a refresh moves", async () => {
  const link = rows(page, FAILING).getByRole("link");
  await link.focus();
  await link.evaluate((element) => getSelection().selectAllChildren(element.firstChild));
  await repeat(3, () => assert.rejects(shop.query("SELECT 1 / 0")));
  await becomes(statements, [FAILING, FREQUENT, SLOW]);
  assert.equal(await focused(), FAILING);
  assert.equal(await page.evaluate(() => getSelection().toString()), FAILING);
});

test("the keyboard alone finds a statement, opens it and comes back", async () => {
  await page.keyboard.press("j");
  assert.equal(await focused(), FREQUENT);
  await page.keyboard.press("Enter");
  await panel.locator(".distribution").waitFor();
  await page.keyboard.press("j");
  assert.equal(await focused(), SLOW);
  await page.keyboard.press("Escape");
  await panel.waitFor({ state: "hidden" });
  await page.keyboard.press("/");
  await page.keyboard.type("PG_SLEEP");
  await becomes(statements, [SLOW]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await becomes(() => page.evaluate(() => document.activeElement.id), "detail");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await becomes(() => page.evaluate(() => navigator.clipboard.readText()), SLOW);
  await page.keyboard.press("Escape");
  await panel.waitFor({ state: "hidden" });
  assert.equal(await focused(), SLOW);
});

test("the panel shows distribution, history, slow calls and callers, also from a link", async () => {
  await rows(page, SLOW).locator("td").nth(2).click();
  await panel.waitFor();
  await page.reload();
  await panel.getByRole("img", { name: /^Calls per second, since/ }).waitFor();
  const bars = await panel.locator(".distribution .bar title").allTextContents();
  assert.equal(bars.reduce((sum, title) => sum + Number(title.split(": ")[1]), 0), 3);
  assert.match(await panel.getByRole("region", { name: "Callers" }).textContent(), /shopcontroller=orders3 calls/);
  assert.equal(await panel.getByRole("region", { name: "Slow and failed calls" }).getByText(`PID ${shop.processID}`).count(), 3);
  await panel.getByText(`EXPLAIN (GENERIC_PLAN) ${SLOW};`).waitFor();
  assert.equal(await page.evaluate(() => document.activeElement.id), "detail");
  assert.equal(await search.inputValue(), "PG_SLEEP");
});

test("search takes a fingerprint, a database and a user", async () => {
  const fingerprint = await panel.getByRole("heading", { level: 2 }).textContent();
  await search.fill("db:elsewhere");
  await page.getByText("No statement matches").waitFor();
  for (const [typed, found] of [
    [`user:postgres ${fingerprint}`, SLOW],
    ['db:"Postgres" frequent select', FREQUENT],
    [fingerprint.slice(0, 6).toUpperCase(), SLOW],
    ["select 12/ 4;", FAILING],
  ]) {
    await search.fill(typed);
    await becomes(statements, [found]);
  }
  await search.fill("");
  await page.evaluate(() => navigator.clipboard.writeText("-- from the log\nSELECT\n  pg_sleep(3)"));
  await search.press("Control+V");
  await becomes(statements, [SLOW]);
  await search.fill("");
});

test("errors are named", async () => {
  await rows(page, FAILING).click();
  await becomes(() => panel.getByRole("region", { name: "Errors" }).getByRole("listitem").allTextContents(), ["22012 Division by zero8100%"]);
  await panel.getByRole("link", { name: "Close" }).click();
});

test("a finding leads to its statement, and on to the one before", async () => {
  await repeat(5, async () => {
    const orders = await shop.query("SELECT id FROM generate_series(1, 30) AS orders (id)");
    for (const { id } of orders.rows) await shop.query("SELECT $1::int AS customer", [id]);
    await shop.query("SELECT 1 AS frequent");
  });
  await page.locator(".finding", { hasText: "N+1" }).getByText("postgres on postgres").click();
  await becomes(() => panel.locator(".sql.block").textContent(), "SELECT $1::int AS customer");
  await panel.getByRole("link", { name: /Follows/ }).click();
  await becomes(() => panel.locator(".sql.block").textContent(), "SELECT id FROM generate_series($1, $2) AS orders (id)");
  await page.keyboard.press("Escape");
});

test("connections show their state and last statement", async () => {
  const worker = await connect("worker");
  await worker.query("BEGIN");
  await worker.query("SELECT 'private' AS held");
  await page.getByRole("link", { name: "Connections" }).click();
  await becomes(() => cell(page, rows(page, "worker"), "State"), "Idle in transaction");
  assert.equal(await cell(page, rows(page, "worker"), "PID"), String(worker.processID));
  await search.fill("worker");
  await becomes(statements, ["SELECT $1 AS held"]);
  await page.locator(".finding").first().getByText("A transaction is idle now").waitFor();
  await search.fill("");
});

test("a paused page keeps its rows, whatever is clicked", async () => {
  await page.getByRole("link", { name: "Statements" }).click();
  await becomes(() => cell(page, rows(page, FREQUENT), "Calls"), "12");
  const held = page.waitForResponse(/statements\?limit=5000/);
  await page.getByRole("button", { name: "Pause" }).click();
  await held;
  await shop.query("SELECT 1 AS frequent; SELECT 1 AS later");

  await rows(page, FREQUENT).click();
  await panel.locator(".distribution").waitFor();
  assert.equal(await panel.getByRole("definition").first().textContent(), "12");
  await page.getByRole("button", { name: "Rows", exact: true }).click();
  await becomes(() => page.locator("th[aria-sort]").textContent(), "Rows");
  assert.equal(await cell(page, rows(page, FREQUENT), "Calls"), "12");
  await search.fill("later");
  await page.getByText("No statement matches").waitFor();

  await page.getByRole("button", { name: "Resume" }).click();
  await becomes(statements, ["SELECT $1 AS later"]);
});

test("SQL that has lost its middle says so, also in the copy", async () => {
  await shop.query(`SELECT ${Array.from({ length: 600 }, (_, index) => `1 AS wide_${index}`)}`);
  await search.fill("wide_599");
  await rows(page, "wide_0").click();
  await panel.getByText("This SQL is incomplete").waitFor();
  await panel.getByRole("button", { name: "Copy SQL (incomplete)" }).click();
  await becomes(async () => (await page.evaluate(() => navigator.clipboard.readText())).split(":")[0], "/* Incomplete");
});

test("a damaged address shows what is left of it", async () => {
  const { fingerprint } = (await (await page.request.get(`${PAGE_URL}api/v1/statements?search=pg_sleep`)).json()).statements[0];
  await page.goto(`${PAGE_URL}#sort=foo&by=foo&since=soon&from=2026-13&fingerprint=${fingerprint.slice(0, 9)}`);
  await page.getByText("The page ignores its since and from.").waitFor();
  await becomes(() => panel.locator(".sql.block").textContent(), SLOW);
  assert.equal(await page.locator("th[aria-sort]").textContent(), "Total time");
  await page.goto(`${PAGE_URL}#fingerprint=0123456`);
  await panel.getByText("No statement with this fingerprint is known.").waitFor();
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("dark follows the system until the reader chooses", async () => {
  const isDark = () => page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 128);
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await page.getByLabel("Theme").selectOption("light");
  await page.goto(PAGE_URL);
  assert.equal(await isDark(), false);
});

test("no width loses a column, and a phone keeps the focus in the panel", async () => {
  await rows(page, SLOW).waitFor();
  for (const width of [1440, 1100, 800, 600, 360]) {
    await page.setViewportSize({ width, height: 700 });
    assert.deepEqual(await page.evaluate(lostCells), [], `at ${width} px`);
  }
  await rows(page, SLOW).click();
  await panel.waitFor();
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.ok(await panel.evaluate((element) => element.scrollWidth <= element.clientWidth));
  await page.keyboard.press("Shift+Tab");
  assert.equal(await page.locator("main :focus").count(), 0);
});

test("the page recovers from a gap, and keeps the last figures when the proxy is gone", async () => {
  const alert = page.getByRole("alert");
  await page.context().setOffline(true);
  await page.keyboard.press("Escape");
  await alert.waitFor();
  await panel.waitFor({ state: "hidden" });
  await page.context().setOffline(false);
  await alert.waitFor({ state: "hidden" });

  process.kill(Number(process.env.PROXY_PID), "SIGKILL");
  await alert.getByText("The proxy does not answer.").waitFor();
  assert.match(await alert.textContent(), /The figures below are from \d\d:\d\d:\d\d/);
  assert.equal(await cell(page, rows(page, SLOW), "Calls"), "3");
  await rows(page, SLOW).click();
  await becomes(() => panel.locator(".sql.block").textContent(), SLOW);
  await panel.getByRole("link", { name: "Close" }).click();
  await panel.waitFor({ state: "hidden" });
});
