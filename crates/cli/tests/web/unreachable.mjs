// A proxy in front of a port that nothing listens on.

import assert from "node:assert/strict";
import { test } from "node:test";
import { PAGE_URL, becomes, connect, newPage } from "./browser.mjs";

const page = await newPage();

test("the first screen says that the server is unreachable, also once clients stop trying", async () => {
  await assert.rejects(connect("shop"));
  await page.goto(PAGE_URL);
  await page.getByRole("heading", { name: "Server unreachable on main (127.0.0.1:" }).waitFor();
  await page.getByText("No statement has reached the server").waitFor();
  await page.getByRole("region", { name: "Incidents" }).getByText(/the last login, at [\d:]+, failed/).waitFor();
  await becomes(() => page.getByRole("status").textContent(), "Server unreachable");
});
