// Ten clients work on a table until one transaction locks it. The tests run in order, on one page.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { PAGE_URL, becomes, cell, connect, lostCells, newPage, refreshed, repeat, rows } from "./browser.mjs";

const CLIENTS = 10;
const LOOKUP = "SELECT amount FROM stock WHERE id = $1";

const page = await newPage();
const panel = page.getByRole("complementary");
const clients = await Promise.all(Array.from({ length: CLIENTS }, () => connect("shop")));
// It connects last, so that an order by PID would put it last.
const [holder, newcomer] = [await connect("migrate"), await connect("audit")];
await holder.query("CREATE TABLE stock AS SELECT 1 AS id, 5 AS amount");

let isOver = false;
after(() => (isOver = true));
for (const client of clients) {
  await client.query(LOOKUP, [1]);
  (async () => {
    while (!isOver) await Promise.allSettled([client.query(LOOKUP, [1]), sleep(100)]);
  })();
}

const pids = () => page.locator("#table tbody td:last-child").allTextContents();

test("the first screen names the pile-up and its likely blocker", async () => {
  await page.goto(PAGE_URL);
  await becomes(() => page.getByRole("status").textContent(), "Live");
  await holder.query("BEGIN");
  await holder.query("LOCK TABLE stock");
  newcomer.query("SELECT count(*) FROM stock").catch(() => {});

  const alert = page.getByRole("region", { name: "Incidents" });
  await alert.getByText(`${CLIENTS + 1} connections waited`).waitFor();
  assert.match(await alert.textContent(), new RegExp(`^Pile-up on main.*likely blocker is pid ${holder.processID} \\(migrate\\)`));
  assert.equal(await page.getByRole("status").textContent(), "Pile-up");
  assert.equal(await page.title(), "Pile-up · pgtally");
  await becomes(() => page.locator("#legend .sql").first().textContent(), LOOKUP);
});

test("the blocker is the first connection, marked, and stays there", async () => {
  await page.getByRole("button", { name: "List the clients" }).click();
  await becomes(() => page.locator(".badge.stuck").count(), CLIENTS + 1);
  await repeat(2, async () => {
    assert.equal((await pids())[0], String(holder.processID));
    await refreshed(page);
  });
  assert.deepEqual(await page.locator("#table .blocker").allTextContents(), ["Likely blocker"]);
  assert.equal(await cell(page, rows(page, "Likely blocker"), "State"), "Idle in transaction");
});

test("headings sort the connections, and a phone loses none of them", async () => {
  await page.setViewportSize({ width: 390, height: 800 });
  assert.deepEqual(await page.evaluate(lostCells), []);
  const all = [...clients, holder, newcomer].map(({ processID }) => processID).sort((a, b) => b - a);
  await page.getByRole("button", { name: "PID" }).click();
  await becomes(pids, all.map(String));
  await page.setViewportSize({ width: 1440, height: 900 });
});

test("a stuck row opens with its client, PID, age and SQL, though no call of it has finished", async () => {
  const client = await cell(page, rows(page, "audit"), "Client");
  await rows(page, "audit").click();
  await panel.getByText("its first call has not finished").waitFor();
  await page.reload();
  await becomes(() => panel.locator(".sql.block").textContent(), "SELECT count(*) FROM stock");
  assert.match(await panel.textContent(), new RegExp(`PID${newcomer.processID}Client${client}ApplicationauditStateActive.*For[\\d.]+ (s|min)`));
  await page.keyboard.press("Escape");
});

test("afterwards the chart opens its chain, and that selects its span", async () => {
  await holder.query("COMMIT");
  await page.getByText("Over: Pile-up on main").waitFor();
  assert.equal(await page.getByRole("status").textContent(), "Live");
  await page.locator("#plot .incident text").click();
  const blocker = panel.getByRole("region", { name: `PID ${holder.processID} · Likely blocker` });
  await becomes(() => blocker.getByRole("listitem").allTextContents(), ["BEGIN", "LOCK TABLE stock"]);
  await panel.getByRole("region", { name: "Stuck" }).getByText(`${CLIENTS} connections in postgres`).waitFor();

  await panel.getByRole("link", { name: "Select its span" }).click();
  await page.locator("#plot .selected").waitFor();
  await panel.getByRole("link", { name: LOOKUP }).click();
  await panel.getByRole("region", { name: /^Calls from / }).waitFor();
  assert.match(await panel.getByRole("region", { name: "Slow and failed calls" }).getByRole("listitem").first().textContent(), /^[\d.]+ (s|min)/);
});
