// A real fermata, a mock upstream, and the stock client. FERMATA is the path of the binary.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { after, beforeEach } from "node:test";
import { fileURLToPath } from "node:url";

export const pathOf = relative => fileURLToPath(new URL(relative, import.meta.url));
export const stock = createRequire(pathOf("../../../interop/"))("@mondaydotcomorg/atp-client");
export const key = "atp-interop-key-0123456789abcdef";
export const folder = mkdtempSync(join(tmpdir(), "atp-"));

/** The upstream's requests during this test, as "METHOD /path body". */
export const sent = [];
export const timesSent = path => sent.filter(line => line.split(" ")[1] === path).length;
beforeEach(() => { sent.length = 0; });

const replies = {
  "/orders": () => [{ id: "o1", note: "broken" }, { id: "o2", note: "too blue" }, { id: "o3", note: "broken" }],
  "/count": () => timesSent("/count"),
  "/secret": () => ({ ssn: "078-05-1120", cards: ["4111"], account: "GB33" }),
  "/graphql": () => ({ data: { item: { description: "A mug" } } }),
  "/word": () => "swordfish",
  "/slow": () => new Promise(resolve => setTimeout(resolve, 50, "slow")),
  "/hang": () => new Promise(() => {}),
};
const upstream = createServer(async (request, response) => {
  sent.push(`${request.method} ${decodeURIComponent(request.url)} ${await text(request)}`.trim());
  const path = request.url.split("?")[0];
  response.writeHead({ "/nothing": 204, "/broken": 500 }[path] ?? 200, { "Content-Type": "application/json" });
  response.end(JSON.stringify(await replies[path]?.() ?? { ok: true }));
}).listen(0, "127.0.0.1");
await once(upstream, "listening");
export const upstreamURL = `http://127.0.0.1:${upstream.address().port}`;

let child, port = 0;
export let url;

/** Starts the server, after a kill -9 if it is running. Writes to shop ask, and those to bank and mail do not. */
export async function restart({ limits = {}, sources } = {}) {
  await kill();
  const source = { openapi: pathOf("upstream.yaml"), baseUrl: upstreamURL };
  writeFileSync(join(folder, "fermata.yaml"), JSON.stringify({
    limits,
    sources: { shop: source, bank: { ...source, approval: "never" }, "mail-room": { ...source, approval: "never" }, ...sources },
    policy: { sensitive: ["bank.secret", "bank.secretWord"], rules: [{ action: "block", tool: "refund", when: "(args.amount ?? 0) > 1000" }] },
  }));
  child = fermata("serve", "--listen", `127.0.0.1:${port}`);
  let output = "";
  [url, port] = await new Promise((resolve, reject) => {
    child.stderr.on("data", data => {
      const ready = /listening on (\S+:(\d+))\n/.exec(output += data);
      if (ready) resolve(ready.slice(1));
    });
    child.on("exit", () => reject(new Error(output)));
  });
}

export const fermata = (...args) =>
  spawn(process.env.FERMATA, args, { cwd: folder, env: { FERMATA_DATA: join(folder, "data"), FERMATA_API_KEY: key } });

export async function kill() {
  if (child?.kill("SIGKILL")) await once(child, "exit");
  child = undefined;
}

after(async () => {
  await kill();
  upstream.closeAllConnections();
  upstream.close();
});
await restart();

export const llm = {
  call: async prompt => `re: ${prompt}`,
  classify: async note => (note === "broken" ? "refund" : "keep"),
  extract: async () => ({ n: 1 }),
};
export const approval = { request: async () => ({ approved: true }) };
export const tool = (name, handler, more) => ({ name, description: `The ${name} tool`, inputSchema: { type: "object" }, handler, ...more });

export async function connect(serviceProviders = { llm, approval }, options = {}) {
  const client = new stock.AgentToolProtocolClient({ baseUrl: url, headers: { "X-API-Key": key }, serviceProviders, ...options });
  await client.init({ name: "interop" });
  return client;
}

/** With this config and no handlers, the client hands each pause to the app. */
export const byHand = { clientServices: { hasLLM: true, hasApproval: true } };

export function completed(outcome) {
  assert.equal(outcome.status, "completed", JSON.stringify(outcome));
  return outcome.result;
}

export const run = async (code, services, config) => completed(await (await connect(services)).execute(code, config));

export async function post(path, headers, body = {}) {
  const response = await fetch(url + path, { method: "POST", headers, body: JSON.stringify(body) });
  return { status: response.status, token: response.headers.get("X-ATP-Token"), body: await response.json() };
}
