// A proxy with a token, and names that look like markup.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, connect, newPage, repeat, rows } from "./browser.mjs";

const TABLE = '"<img src=x onerror=alert(1)></td><marquee>&amp;"';
const APPLICATION = "<marquee>shop</marquee>";

const page = await newPage({ httpCredentials: { username: "anyone", password: process.env.TOKEN } });
const client = await connect(APPLICATION);

const assertNoMarkup = async () => assert.equal(await page.locator("marquee, .columns img").count(), 0);

test("a wrong token does not open the page, and is told what to enter", async () => {
  const stranger = await newPage({ httpCredentials: { username: "anyone", password: "wrong" } });
  assert.equal((await stranger.goto(PAGE_URL)).status(), 401);
  assert.match(await stranger.getByRole("main").textContent(), /The password is missing or wrong\. It is the token/);
});

test("a table named with HTML is text in the table, the findings, the panel, the routes and the connections", async () => {
  await client.query(`CREATE TEMPORARY TABLE ${TABLE} AS SELECT generate_series(1, 30) AS id`);
  const lookup = `SELECT id FROM ${TABLE} WHERE id = $1`;
  await repeat(5, async () => {
    const all = await client.query(`SELECT id FROM ${TABLE}`);
    for (const { id } of all.rows) await client.query(`${lookup} /*route='%3Cmarquee%3E'*/`, [id]);
  });

  await page.goto(PAGE_URL);
  await page.locator("#findings .sql").getByText(lookup).waitFor();
  await rows(page, lookup).click();
  await becomes(() => page.locator("#detail .sql.block").textContent(), lookup);
  assert.ok((await page.getByRole("region", { name: "Callers" }).textContent()).includes(`${APPLICATION}route=<marquee>`));
  await assertNoMarkup();

  await page.getByRole("link", { name: "Routes" }).click();
  await page.getByLabel("Stack the load").selectOption("route");
  await page.locator("#legend").getByRole("link", { name: "<marquee>", exact: true }).waitFor();
  await page.locator("#table .route").getByText("<marquee>", { exact: true }).waitFor();
  await assertNoMarkup();

  await page.getByRole("link", { name: "Connections" }).click();
  await becomes(() => rows(page, APPLICATION).locator(".sql").allTextContents(), [lookup]);
  await assertNoMarkup();
});

test("escapes and direction marks are spelt out", async () => {
  await client.query('SELECT 1 AS "a\u001b[31m\u202eb"');
  await page.getByRole("link", { name: "Statements" }).click();
  await becomes(() => rows(page, "[31m").locator(".sql").allTextContents(), ['SELECT $1 AS "a\\u{1b}[31m\\u{202e}b"']);
});

test("a bookmark that holds the token works", async () => {
  const bookmarked = await newPage();
  await bookmarked.goto(PAGE_URL.replace("//", `//anyone:${process.env.TOKEN}@`));
  await rows(bookmarked, "CREATE TEMPORARY TABLE").waitFor();
});
