// A short visit in another engine, for what differs between browsers: layout, pointers and focus.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, connect, lostCells, repeat } from "./common.mjs";
import { evaluate, send } from "./marionette.mjs";

/** WebDriver's codes. */
const KEYS = { down: "\uE015", enter: "\uE007", escape: "\uE00C" };

const texts = (selector) => evaluate((selector) => [...document.querySelectorAll(selector)].map((one) => one.textContent), selector);
const isShown = async (selector) => (await texts(selector)).length > 0;
const perform = (type, actions) => send("WebDriver:PerformActions", { actions: [{ type, id: type, actions }] });
const press = (value) => perform("key", ["keyDown", "keyUp"].map((type) => ({ type, value })));

const client = await connect("shop");
await repeat(3, () => client.query("SELECT pg_sleep(0.2) /*route='%2Fslow'*/"));
await repeat(3, (step) => client.query(["BEGIN", "SELECT 1 AS quick", "COMMIT"][step]));

test("the keyboard opens a statement and comes back", async () => {
  await send("WebDriver:Navigate", { url: `${PAGE_URL}#search=pg_sleep` });
  await becomes(() => texts("#table tbody td:nth-child(3)"), ["3"]);
  await press(KEYS.down);
  await press(KEYS.enter);
  await becomes(() => isShown("#detail .distribution"), true);
  await press(KEYS.escape);
  await becomes(() => texts("#table :focus"), ["SELECT pg_sleep($1)"]);
});

test("a drag selects a span", async () => {
  await becomes(() => isShown("#plot .layer"), true);
  await evaluate(() => scrollTo(0, 0));
  const { x, y, width } = await evaluate(() => document.getElementById("plot").getBoundingClientRect().toJSON());
  const moveTo = (share) => ({ type: "pointerMove", x: Math.round(x + share * width), y: Math.round(y + 80) });
  await perform("pointer", [moveTo(0.2), { type: "pointerDown", button: 0 }, moveTo(0.5), moveTo(0.8), { type: "pointerUp", button: 0 }]);
  await becomes(() => evaluate(() => document.getElementById("since").value), "span");
  assert.ok(await isShown("#plot .selected"));
});

test("every table fits a narrow window", async () => {
  await send("WebDriver:SetWindowRect", { width: 500, height: 800 });
  for (const tab of ["routes", "transactions", "connections", "statements"]) {
    await send("WebDriver:Navigate", { url: `${PAGE_URL}#tab=${tab}` });
    await becomes(() => isShown(`table.${tab}`), true);
    assert.deepEqual(await evaluate(lostCells), [], tab);
  }
  assert.deepEqual(await texts("#problem"), [""]);
});
