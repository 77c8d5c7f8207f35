import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { approval, byHand, completed, connect, folder, key, llm, pathOf, post, run, sent, stock, tool, url } from "./harness.mjs";

const embedding = { embed: async text => (text.includes("cat") ? [1, 0] : [0, 1]) };

test("init takes the key in any header that an app may use, and no other key", async () => {
  for (const headers of [{ "X-API-Key": key }, { Authorization: `Bearer ${key}` }, { authorization: `Bearer ${key}` }]) {
    const client = await connect({ llm }, { headers });
    assert.match(client.getClientId(), /^cli_[0-9a-f]{32}$/);
    assert.equal(completed(await client.execute(`return await atp.llm.call("hi")`)), "re: hi");
  }
  await assert.rejects(connect({}, { headers: {} }), /401/);
  await assert.rejects(connect({}, { headers: { "X-API-Key": "wrong" } }), /401/);
  await assert.rejects(connect({ tools: [tool("a", null, { namespace: "x" }), tool("a", null, { namespace: "y" })] }), /400/);
  await assert.rejects(connect({ tools: [tool("refund", null, { namespace: "shop" })] }), /400/);
});

test("baseUrl may end in a slash", async () => {
  assert.equal(completed(await (await connect({ llm }, { baseUrl: `${url}/` })).execute(`return atp.llm.call("hi")`)), "re: hi");
});

test("tokens rotate and refresh, and old ones stay good", async () => {
  const tokens = [];
  const client = await connect({}, { hooks: { preRequest: ({ currentHeaders }) => (tokens.push(currentHeaders.Authorization), {}) } });
  await client.execute("return 1");
  await client.execute("return 1");
  assert.notEqual(tokens[1], tokens[2]);
  const { status, body } = await post("/api/token/refresh", { Authorization: tokens[1] }, { clientId: client.getClientId() });
  assert.deepEqual([status, body.clientId], [200, client.getClientId()]);
  assert.ok(Date.now() < body.tokenRotateAt && body.tokenRotateAt < body.expiresAt);
});

test("info", async () => {
  assert.deepEqual(await (await connect()).getServerInfo(), {
    version: "1.0.0",
    capabilities: { execution: true, search: true, streaming: true, llmCalls: true },
    limits: { maxTimeout: 600_000, maxMemory: 512 << 20, maxLLMCalls: 1000 },
  });
});

test("a script that passes tsc against the definitions runs, and misuse does not pass", async () => {
  const client = await connect({ llm, approval, embedding, tools: [tool("look-up", async () => 1)] });
  assert.deepEqual((await client.connect()).apiGroups, ["bank", "client", "mail-room", "shop"]);
  const script = `
    await api.mailRoom.listOrders({ "X-Trace": "on" });
    await api.bank.petsUpdate({ id: 1, body: { id: 2 } });
    await api.client.lookUp({ mode: context.mode });
    const label: "refund" | "keep" = await atp.llm.classify({ text: await atp.llm.call("a"), categories: ["refund", "keep"] });
    const { n } = await atp.llm.extract<{ n: number }>({ prompt: "p", schema: { type: "object" } });
    const { approved } = await atp.approval.request("Go?", { n });
    const [cat, dog] = await atp.embedding.embed(["cat", "dog"]);
    const [best] = await atp.embedding.search("cats", { topK: 1 });
    await atp.cache.set("k", 1, 60);
    const had = await atp.cache.has("k");
    await atp.cache.delete("k");
    await atp.cache.clear();
    atp.log.fatal("x", 1);
    atp.progress.report({ current: 1, total: 2 });
    const [found] = (await atp.tools.search("pays back", { source: "shop", limit: 1 })).tools;
    const { typescript } = await atp.tools.describe([found.name]);
    const listed = await atp.tools.list("shop", { limit: 2 });
    return [label, approved, best.text, atp.embedding.similarity(cat, dog), atp.embedding.count(), atp.embedding.getAll()[0].embedding,
      had, await atp.cache.get("k"), typescript.includes("refund("), listed.tools.length];`;
  assert.deepEqual(completed(await client.execute(script)), ["keep", true, "cat", 0, 2, [1, 0], true, null, true, 2]);
  writeFileSync(join(folder, "check.ts"), `${client.getTypeDefinitions()}
    async function main() { ${script} }
    // @ts-expect-error
    api.shop.listOrders({ "X-Trace": "maybe" });
    // @ts-expect-error
    atp.llm.classify({ text: "no categories" });`);
  const tsc = spawnSync(pathOf("../../../interop/node_modules/.bin/tsc"), ["--noEmit", "--strict", "--lib", "es2023", "check.ts"], { cwd: folder, encoding: "utf8" });
  assert.equal(tsc.status, 0, tsc.stdout + tsc.stderr);
  assert.deepEqual((await client.connect({ apiGroups: ["shop"] })).apiGroups, ["shop"]);
  await client.connect({ apiGroups: ["none"] });
  assert.match(client.getTypeDefinitions(), /declare const api: \{\}/);
});

test("the runtime has the session's services, or those asked for", async () => {
  const parts = text => [...text.matchAll(/^ {2}(\w+): \{/gm)].map(match => match[1]).join();
  const client = await connect({ llm });
  assert.match(parts(await client.getRuntimeDefinitions()), /^llm,cache,.*log,progress$/); // neither approval nor embedding
  assert.equal(parts(await client.getRuntimeDefinitions({ apis: ["approval", "cache"] })), "approval,cache");
});

test("search", async () => {
  const client = await connect();
  const [best, ...rest] = await client.searchAPI("customer orders", { apiGroups: ["mail-room"], maxResults: 1, useEmbeddings: true });
  assert.deepEqual([best.apiGroup, best.functionName, rest], ["mail-room", "listOrders", []]);
  assert.match(best.signature, /^listOrders\(\{ customer\?: string;.*\}\)$/);
  assert.ok(best.relevanceScore > 0);
  assert.deepEqual(await client.searchAPI("zzzzqq"), []);
  assert.deepEqual(await client.searchAPI("pays", { toolRules: { blockTools: ["refund"] } }), []);
});

test("every tool can be reached by exploring", async () => {
  const client = await connect({ tools: [tool("ping")] });
  const found = {};
  const visit = async path => {
    const node = await client.exploreAPI(path);
    if (node.type === "function") found[node.path] = node;
    for (const item of node.items ?? []) await visit(`${path}${item.name}/`);
  };
  await visit("");
  assert.equal(Object.keys(found).length, 3 * 16 + 1);
  assert.equal(found["/openapi/shop/pet_by_id/getPetById"].definition, "getPetById({ id: number; $full?: boolean }): Promise<unknown>");
  assert.equal(found["/openapi/mail-room/pets/petsUpdate"].name, "pets/update");
  assert.equal(found["/custom/client/ping"].group, "client");
  await assert.rejects(client.exploreAPI("/openapi/shop", { toolRules: { blockApiGroups: ["shop"] } }), /404/);
});

test("the model-facing tools", async () => {
  const client = await connect();
  await client.connect();
  const tools = Object.fromEntries(client.getATPTools().map(({ name, func }) => [name, async input => JSON.parse(await func(input))]));
  assert.equal((await tools.search_api({ query: "pays" })).results[0].functionName, "refund");
  assert.equal((await tools.explore_api({ path: "/" })).items[0].name, "openapi");
  assert.match((await tools.fetch_all_apis({})).typescript, /listOrders/);
  assert.equal((await tools.execute_code({ code: "return 2", timeout: 5000, maxMemory: 128 << 20 })).result, 2);
  assert.match((await tools.execute_code({ code: "await api.shop.refnd({})" })).stack, /at script:1:[^]*refund/);
});

test("a stream has events, then a result or a pause", async () => {
  const client = await connect({ llm, tools: [tool("ping")] });
  const events = [], progress = [];
  const outcome = await client.executeStream(`atp.progress.report("half", 0.5); return await api.bank.count({a: 1})`, undefined,
    event => events.push(event), (...report) => progress.push(report));
  assert.equal(completed(outcome), 1);
  assert.deepEqual(events.map(event => event.type), ["start", "progress", "tool_start", "tool_end", "result"]);
  assert.deepEqual([events[2].data, events[3].data.success, progress], [{ toolName: "count", apiGroup: "bank", input: { a: 1 } }, true, [["half", 0.5]]]);

  const paused = await client.executeStream(`return await api.client.ping({}) + await atp.llm.call("b")`);
  assert.equal(paused.needsCallback.payload.toolName, "ping");
  assert.equal(completed(await client.resume(paused.executionId, "a ")), "a re: b");
  assert.equal((await client.executeStream("throw 1")).status, "failed");

  assert.equal(completed(await client.executeStream(`return "x".repeat(20_000)`)).length, 20_000);
  const large = await client.executeStream(`return "x".repeat(300_000)`);
  assert.equal(completed(large.status === "paused" ? await client.resume(large.executionId) : large).length, 300_000);
});

test("a batch can be answered by hand", async () => {
  const client = await connect({});
  const paused = await client.execute(`return await Promise.all(["a", "b"].map(p => atp.llm.call(p)))`, byHand);
  await assert.rejects(client.resume(paused.executionId, ["one"]), /array of 2 answers/);
  assert.deepEqual(completed(await client.resume(paused.executionId, ["A", "B"])), ["A", "B"]);
});

test("statuses are chosen by cause", async () => {
  const client = await connect({ llm });
  for (const [code, config, status, errorCode] of [
    [`throw new Error("Customer wants more memory: timeout, forbidden loop")`, {}, "failed", "EXECUTION_FAILED"],
    [`throw "a string"`, {}, "failed", "EXECUTION_FAILED"],
    [`const a = {}; a.a = a; return a`, {}, "failed", "EXECUTION_FAILED"],
    [`null.x`, {}, "failed", "TYPE_ERROR"],
    [`nope`, {}, "failed", "REFERENCE_ERROR"],
    [`return (`, {}, "parse_error", "SYNTAX_ERROR"],
    [`await new Promise(() => {})`, { timeout: 300 }, "failed", "EXECUTION_FAILED"],
    [`for (;;);`, { timeout: 100 }, "timeout", "TIMEOUT_ERROR"],
    [`await atp.llm.call("a"); for (;;);`, { timeout: 100 }, "timeout", "TIMEOUT_ERROR"],
    [`await api.bank.hang({})`, { timeout: 100 }, "timeout", "TIMEOUT_ERROR"],
    [`const kept = []; for (let i = 0; i < 200; i++) kept.push("x".repeat(1e6) + i)`, { maxMemory: 32 << 20 }, "memory_exceeded", "MEMORY_LIMIT_EXCEEDED"],
    [`await Promise.all([1, 2, 3].map(n => atp.llm.call("p" + n)))`, { maxLLMCalls: 2 }, "llm_calls_exceeded", "LLM_CALL_LIMIT_EXCEEDED"],
    [`await atp.llm.call("a")`, { allowLLMCalls: false }, "llm_calls_exceeded", "LLM_CALL_LIMIT_EXCEEDED"],
    [`await api.bank.refund({amount: 5000})`, {}, "security_violation", "SECURITY_VIOLATION"],
    [`await api.bank.refund({})`, { toolRules: { blockOperationTypes: ["write"] } }, "failed", "TYPE_ERROR"],
    [`await api.bank.refund({})`, { allowedAPIs: ["shop"] }, "failed", "TYPE_ERROR"],
    [`await api.mailRoom.send({})`, { toolRules: { blockApiGroups: ["mailRoom"] } }, "failed", "TYPE_ERROR"],
    [`await api.bank.form({})`, {}, "failed", "VALIDATION_FAILED"],
    [`await atp.embedding.embed("a")`, {}, "failed", "SERVICE_NOT_PROVIDED"],
    [`await api.shop.refund({})`, {}, "failed", "SERVICE_NOT_PROVIDED"],
  ]) {
    const outcome = await client.execute(code, config);
    assert.deepEqual([outcome.status, outcome.error?.code], [status, errorCode], `${code}: ${JSON.stringify(outcome)}`);
  }
  assert.deepEqual(sent, ["GET /hang"]);
  assert.equal(await run("return 1", {}, { maxMemory: 8 << 20 }), 1);
});

test("the manual's examples", async () => {
  const blocks = [...readFileSync(pathOf("../../../docs/atp.md"), "utf8").matchAll(/^```js\n([^]*?)^```/gm)].map(match => match[1]);
  const body = blocks.join("").replace(/^import .*\n/m, "").replace("http://127.0.0.1:7070", url);
  const printed = [];
  await new (async () => {}).constructor("AgentToolProtocolClient", "process", "console", body)(
    stock.AgentToolProtocolClient, { env: { FERMATA_API_KEY: key } }, { log: (...values) => printed.push(values.join(" ")) });
  assert.deepEqual(printed, [...body.matchAll(/console\.log.*\/\/ (.*)/g)].map(match => match[1]));
  assert.equal(printed.length, 3);
});
