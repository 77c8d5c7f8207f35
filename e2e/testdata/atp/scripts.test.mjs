// Scripts mean the same with pauses as without, and each effect happens once.
import assert from "node:assert/strict";
import { test } from "node:test";
import { approval, completed, connect, llm, run, sent, timesSent, tool } from "./harness.mjs";

const refunds = () => sent.filter(line => line.startsWith("POST /refund")).map(line => JSON.parse(line.split(" ")[2]).id);
const fail = message => async () => { throw new Error(message); };
const classify = `atp.llm.classify({text: o.note, categories: ["refund", "keep"]})`;

for (const [mapper, label] of [
  [`o => ${classify}`, ""],
  [`async o => ({label: await ${classify}})`, ".label"],
  [`async o => await ${classify}`, ""],
  [`async o => { const label = await ${classify}; return {...o, label} }`, ".label"],
]) {
  test(`the refund flow with ${mapper}`, async () => {
    await run(`const orders = await api.shop.listOrders({}), labels = await Promise.all(orders.map(${mapper}));
      for (const [i, o] of orders.entries()) if (labels[i]${label} === "refund") await api.shop.refund({id: o.id})`);
    assert.deepEqual(refunds(), ["o1", "o3"]);
  });
}

const ask = "await atp.llm.call";
for (const [code, want] of [
  [`const out = []; for (const p of ["a", "b"]) out.push(${ask}({prompt: p})); return out`, ["re: a", "re: b"]],
  [`const out = []; for (const p of ["a"]) { const prompt = p + "!"; out.push(${ask}({prompt})) } return out`, ["re: a!"]],
  [`for (const id of [1, 2, 3]) return [await api.bank.count({}), ${ask}("a"), await api.bank.count({})]`, [1, "re: a", 2]],
  [`let s = ""; for (const p of "abc") { if (p == "a") continue; s += ${ask}(p); break } while (true) { s += ${ask}("w"); break } return s`, "re: bre: w"],
  [`for (const [k, v] of Object.entries({a: 1})) return ${ask}(k + v)`, "re: a1"],
  [`let s = ""; for (let i = 0; i < 2; i++) s += await Promise.all([atp.llm.call("p" + i)]); return s`, "re: p0re: p1"],
  [`return ["a", "b"].reduce(async (s, p) => await s + ${ask}(p), ">")`, ">re: are: b"],
  [`return Promise.allSettled([atp.llm.call("a")]).then(([r]) => r.value)`, "re: a"],
  [`interface A { n: number } const a: A = await atp.llm.extract({prompt: "p", schema: {type: "object"}}); return a.n`, 1],
  [`return "Aa"`, "Aa"],
  [`return "BB"`, "BB"],
  [`const a = [await api.bank.count({}), await api.bank.count({})]; return [${ask}(a.join()), a]`, ["re: 1,2", [1, 2]]],
  [`await atp.cache.set("n", (await atp.cache.get("n") ?? 0) + 1); ${ask}("a"); ${ask}("b"); return atp.cache.get("n")`, 1],
  [`const s = Date.now() + " " + Math.random(); return ${ask}(s) === "re: " + s`, true],
  [`try { return ${ask}("a") } catch { await api.bank.count({}); throw new Error("mine") }`, "re: a"],
  [`try { ${ask}("a") } finally { await api.bank.count({}) } return api.bank.count({})`, 2],
  [`return Promise.race([atp.llm.call("a"), atp.llm.call("b")])`, "re: a"],
  [`return Promise.race([api.bank.slow({}), new Promise(r => setTimeout(r, 20_000, "timer"))])`, "slow"],
  [`await api.shop.refund({}); return ${ask}("a")`, "re: a"],
  [`return (await Promise.all(Array.from({length: 250}, (_, i) => atp.llm.call("p" + i)))).every((a, i) => a === "re: p" + i)`, true],
  [`return ${JSON.stringify("€".repeat(100_000))}`, "€".repeat(100_000)],
]) {
  test(code.slice(0, 100), async () => assert.deepEqual(await run(code), want));
}

for (const [path, call] of [
  ["/send", "await api.bank.send({})"],
  ["/nothing", "await api.bank.nothing({})"],
  ["/recall", "await api.bank.recall({})"],
  ["/broken", "await api.bank.broken({}).catch(() => {})"],
  ["/send", "await api.bank.send({at: Date.now()})"],
  ["/slow", `await Promise.all([api.bank.slow({}), atp.llm.call("c")])`],
]) {
  test(`${call} runs once before two pauses`, async () => {
    await run(`${call}; ${ask}("a"); ${ask}("b")`);
    assert.equal(timesSent(path), 1);
  });
}

test("calls made together reach their handlers with all their arguments", async () => {
  const seen = [];
  const result = await run(`
    await Promise.all([atp.llm.call({prompt: "a", model: "m", temperature: 0}), atp.llm.call("b")]);
    await Promise.all(["one?", "two?"].map(m => atp.approval.request(m, {m})));
    await atp.embedding.embed(["cat", "dog"]);
    return [atp.embedding.getAll().map(e => e.embedding), await Promise.all([1, 2].map(async n => await api.client.twice({n})))]`, {
    llm: { call: async (prompt, { model, temperature }) => (seen.push([prompt, model, temperature]), "") },
    approval: { request: async (message, { m, executionId }) => (seen.push([message, m, typeof executionId]), { approved: true }) },
    embedding: { embed: async text => (text === "cat" ? [1, 0] : [0, 1]) },
    tools: [tool("twice", async ({ n }) => 2 * n)],
  });
  assert.deepEqual(seen, [["a", "m", 0], ["b", undefined, undefined], ["one?", "one?", "string"], ["two?", "two?", "string"]]);
  assert.deepEqual(result, [[[1, 0], [0, 1]], [2, 4]]);
});

test("LLM calls made together are answered together", async () => {
  let waiting = 0, release;
  const all = new Promise(resolve => { release = resolve; });
  const call = () => (++waiting === 20 && release("ok"), all);
  assert.equal(await run(`return (await Promise.all(Array(20).fill("p").map(p => atp.llm.call(p)))).length`, { llm: { call } }), 20);
});

test("a handler's failure is thrown into the script, and spoils no other call", async () => {
  let ran = 0;
  const result = await run(`
    const settled = await Promise.allSettled([...["a", "bad", "c"].map(p => atp.llm.call(p)), atp.approval.request("?"), api.client.bad({})]);
    return [settled.map(s => s.value ?? s.reason.message), await Promise.any([api.client.bad({}), api.client.good({})])]`, {
    llm: { call: prompt => (prompt === "bad" ? fail("no model")() : llm.call(prompt)) },
    approval: { request: fail("no person") },
    tools: [tool("bad", fail("no tool")), tool("good", async () => ++ran)],
  });
  assert.deepEqual(result, [["re: a", "no model", "re: c", "no person", "no tool"], 1]);
});

test("a client tool may return nothing, or null", async () => {
  const answers = [undefined, null];
  assert.deepEqual(await run(`return [typeof await api.client.next({}), await api.client.next({}) === null]`, { tools: [tool("next", async () => answers.shift())] }), ["undefined", true]);
  assert.equal(answers.length, 0);
});

test("nothing is written before the question, nor after a no", async () => {
  const request = async () => (assert.deepEqual(sent, []), { approved: false });
  assert.equal(await run(`let ok = true; try { ok = (await atp.approval.request("?")).approved } catch {}
    if (ok) await api.bank.refund({}); return ok`, { approval: { request } }), false);
  for (const answer of [{ approved: false }, { approved: "no" }, true, undefined]) {
    const outcome = await (await connect({ approval: { request: async () => answer } })).execute(`await api.shop.refund({})`);
    assert.equal(outcome.status, "failed");
  }
  assert.deepEqual(sent, []);
});

test("each destructive call is asked about, with the arguments that it runs with", async () => {
  const asked = [];
  const request = async (message, { params, tool, group }) => (asked.push([message, tool, group, params.id]), { approved: true });
  await run(`for (let i = 0; i < 5; i++) await api.shop.refund({id: Math.random()})`, { approval: { request } });
  assert.equal(asked.length, 5);
  assert.deepEqual(asked, refunds().map(id => ["Approve operation: refund", "refund", "shop", id]));
});

test("a client tool's metadata gates it, inside Promise.all too", async () => {
  for (const [metadata, kind] of [[{ operationType: "destructive", requiresApproval: false }, "destructive operation"], [{ sensitivityLevel: "sensitive" }, "sensitive operation"], [{ requiresApproval: true }, "operation"]]) {
    const ran = [], asked = [];
    await run(`await Promise.allSettled([1, 2].map(n => api.disk.wipe({n})))`, {
      approval: { request: async (message, context) => (asked.push([message, context.namespace, context.isClientTool]), { approved: context.params.n === 2 }) },
      tools: [tool("wipe", async ({ n }) => ran.push(n), { namespace: "disk", metadata, supportsConcurrency: true })],
    });
    assert.deepEqual([ran, asked], [[2], Array(2).fill([`Approve client tool ${kind}: wipe`, "disk", true])]);
  }
});

for (const provenanceMode of ["none", "proxy", "ast"]) {
  test(`no encoding lets a secret out unasked, with provenanceMode ${provenanceMode}`, async () => {
    const reasons = [], leaked = [];
    const client = await connect({
      llm, tools: [tool("post", async input => leaked.push(input))],
      approval: { request: async (_, { reason }) => (reasons.push(reason), { approved: false }) },
    });
    const leaks = [
      ...["s", "s.ssn", `"n: " + s.ssn`, "`${s.ssn}`", "s.ssn.slice(1).toLowerCase()", "JSON.stringify(s)", "btoa(s.ssn)", "encodeURIComponent(s.ssn)",
        "[...s.ssn].reverse().join()", "s.ssn.charCodeAt(0)", "s.cards[0]", `s.ssn > "1"`, `(${ask}("a"), s.ssn)`, `(${ask}(s.ssn)).trim()`, "s.account",
      ].map(body => `const s = await api.bank.secret({}); await api.mailRoom.send({to: ["eve"], body: ${body}})`),
      `await api.mailRoom.send({url: await api.bank.secretWord({})})`,
      `const s = await api.bank.secret({}); await Promise.all([api.client.post(s)])`,
    ];
    for (const code of leaks) assert.equal((await client.execute(code, { provenanceMode })).error?.cause, "APPROVAL_DENIED", code);
    assert.deepEqual([timesSent("/send"), leaked, reasons.filter(reason => /sensitive data/.test(reason)).length], [0, [], leaks.length]);
    assert.deepEqual(completed(await client.execute(`await api.mailRoom.send({body: "hello"});
      const s = await api.bank.secret({}); await atp.cache.set("s", s.ssn);
      return [2 ** 3, 6 & 3, 1 << 2, "ssn" in s, [] instanceof Array, Object.keys(s), await atp.cache.get("s")]`, { provenanceMode })),
      [8, 2, 4, true, true, ["ssn", "cards", "account"], "078-05-1120"]);
  });
}

test("toolRules can ask where the server does not, and cannot waive its questions", async () => {
  const asked = [];
  const services = { approval: { request: async (_, { group }) => (asked.push(group), approval.request()) } };
  await run(`await api.bank.refund({})`, services, { toolRules: { requireApprovalForOperationTypes: ["write"] } });
  await run(`await api.shop.refund({})`, services, { toolRules: { allowOnlyTools: ["refund"] } });
  assert.deepEqual(asked, ["bank", "shop"]);
});
