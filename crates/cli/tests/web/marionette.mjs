// A stock Firefox, driven over its Marionette protocol. Playwright needs a newer one than Debian has.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { becomes } from "./common.mjs";

// Port 0 is any free one. Without names to look up, Firefox asks nobody for updates.
const PREFERENCES = { "marionette.port": 0, "network.dns.disabled": true, "network.proxy.type": 0 };

const profile = mkdtempSync(join(tmpdir(), "pgtally-firefox-"));
const lines = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${JSON.stringify(value)});\n`);
writeFileSync(join(profile, "user.js"), lines.join(""));
const options = { stdio: "ignore", env: { ...process.env, HOME: profile } };
const firefox = spawn(process.env.BROWSER, ["--headless", "--marionette", "--no-remote", "--profile", profile], options);
process.on("exit", () => firefox.kill("SIGKILL"));

const port = () => Number(readFileSync(join(profile, "MarionetteActivePort")));
await becomes(() => port() > 0, true);
const socket = connect(port(), "127.0.0.1");
const chunks = socket[Symbol.asyncIterator]();
let received = Buffer.alloc(0);

await nextMessage();
await send("WebDriver:NewSession", {});
after(async () => {
  await Promise.all([once(firefox, "exit"), send("Marionette:Quit", {})]);
  socket.destroy();
  rmSync(profile, { recursive: true, maxRetries: 5 });
});

/** One command at a time. */
export async function send(command, parameters) {
  const message = JSON.stringify([0, 1, command, parameters]);
  socket.write(`${Buffer.byteLength(message)}:${message}`);
  const [, , error, result] = await nextMessage();
  if (error) throw new Error(`${command}: ${error.message}`);
  return result?.value;
}

export function evaluate(action, ...args) {
  return send("WebDriver:ExecuteScript", { script: `return (${action})(...arguments)`, args });
}

/** A message is its length, a colon and JSON. */
async function nextMessage() {
  for (;;) {
    const start = received.indexOf(":") + 1;
    const end = start + Number(received.subarray(0, start - 1));
    if (start > 0 && received.length >= end) {
      const message = JSON.parse(received.subarray(start, end));
      received = received.subarray(end);
      return message;
    }
    received = Buffer.concat([received, (await chunks.next()).value]);
  }
}
