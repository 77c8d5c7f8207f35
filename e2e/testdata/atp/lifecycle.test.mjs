import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { approval, byHand, completed, connect, fermata, key, kill, llm, post, restart, sent, stock, timesSent, tool } from "./harness.mjs";

const yes = { approved: true };
const twoRefunds = `await api.shop.refund({id: 1}); await api.shop.refund({id: 2}); return "done"`;
const baseID = outcome => outcome.executionId.split(".")[0];

/** Has the client's nth resume fail like a lost connection, before or after the server has acted on it. */
function loseResume(t, n, when) {
  const real = fetch;
  t.mock.method(globalThis, "fetch", async (url, options) => {
    if (!url.includes("/api/resume/") || --n !== 0) return real(url, options);
    if (when === "after") await (await real(url, options)).text();
    throw new TypeError("fetch failed");
  });
}

test("clients at the same time get their own answers, and their own caches", async () => {
  await Promise.all(Array.from({ length: 8 }, async (_, me) => {
    const client = await connect({ llm: { call: async prompt => `${me}:${prompt}` } });
    await client.execute(`await atp.cache.set("me", ${me})`);
    const code = `const out = [await atp.cache.get("me")]; for (const p of "abc") out.push(await atp.llm.call(p)); return out`;
    assert.deepEqual(completed(await client.execute(code)), [me, `${me}:a`, `${me}:b`, `${me}:c`]);
  }));
});

test("a session and its pause outlive kill -9, and a stale resume still lands nowhere", async () => {
  const client = await connect({});
  const first = await client.execute(`await api.bank.count({}); ${twoRefunds}`, byHand);
  assert.doesNotMatch(JSON.stringify(first), /callbackHistory|count/);
  await restart();
  const second = await client.resume(first.executionId, yes);
  await restart();
  assert.equal((await client.resume(first.executionId, yes)).executionId, second.executionId);
  assert.equal(timesSent("/refund"), 1);
  for (const _ of "again") assert.equal(completed(await client.resume(second.executionId, yes)), "done");
  assert.deepEqual(sent, ["POST /count {}", `POST /refund {"id":1}`, `POST /refund {"id":2}`]);
});

test("a restart while a handler is at work", async () => {
  let ran = 0;
  const client = await connect({ tools: [tool("work", async () => (await restart(), ++ran))] });
  assert.deepEqual(completed(await client.execute(`return Promise.all([api.client.work({}), api.client.work({})])`)), [1, 2]);
});

test("overlapping resumes refund once", async () => {
  const client = await connect({});
  const { executionId } = await client.execute(twoRefunds, byHand);
  const replies = await Promise.all([1, 2, 3].map(() => client.resume(executionId, yes)));
  assert.deepEqual(replies.map(reply => reply.needsCallback.payload.context.params.id), [2, 2, 2]);
  assert.equal(timesSent("/refund"), 1);
});

test("overlapping resumes run a client tool once", async () => {
  let ran = 0;
  const client = await connect({ tools: [tool("pay", async () => ++ran)] });
  const { executionId } = await client.execute(`await atp.approval.request("?"); return api.client.pay({})`, byHand);
  const replies = await Promise.all([1, 2, 3].map(() => client.resume(executionId, yes)));
  assert.deepEqual([ran, replies.find(reply => reply.status === "completed").result], [1, 1]);
});

test("only its own session resumes an execution, and an id is no password", async () => {
  const owner = await connect({}), other = await connect({});
  const { executionId } = await owner.execute(twoRefunds, byHand);
  await assert.rejects(other.resume(executionId, yes), /Resume failed: .*another session/);
  for (const headers of [{}, { "X-Client-ID": owner.getClientId() }]) {
    for (const path of [`/api/resume/${executionId}`, "/api/execute", "/api/token/refresh"]) {
      const { status, token } = await post(path, headers, { result: yes });
      assert.deepEqual([status, token], [401, null]);
    }
  }
  assert.deepEqual(sent, []);
});

test("after a lost reply, the client's extra resumes carry the script on", async t => {
  loseResume(t, 2, "after");
  assert.equal(completed(await (await connect()).execute(`await atp.llm.call("a"); ${twoRefunds}`)), "done");
  assert.equal(timesSent("/refund"), 2);
});

test("an answer that is lost on its way is asked for again, but only once", async t => {
  loseResume(t, 1, "before");
  assert.equal(completed(await (await connect()).execute(twoRefunds)), "done");
  let calls = 0;
  const offline = await connect({ llm: { call: async () => { throw new TypeError(`fetch failed ${++calls}`); } } });
  assert.equal((await offline.execute(`await atp.llm.call("a")`)).error.message, "fetch failed 2");
});

for (const when of ["before", "after"]) {
  test(`a tool call whose resume is lost ${when} it arrives is unknown, and is not offered again`, async t => {
    const seen = [];
    loseResume(t, 1, when);
    const client = await connect({ tools: [tool("pay", async ({ n }) => (seen.push(n), "paid"))] });
    const steps = when === "before" ? [1, 3] : [1, 2, 3]; // the lost reply holds the second call
    const outcome = await client.execute(`const out = []; for (const n of [${steps}]) out.push(await api.client.pay({n}).catch(e => e.code)); return out`);
    assert.deepEqual([completed(outcome).slice(-2), seen, outcome.outcomeUnknown], [["OUTCOME_UNKNOWN", "paid"], [1, 3], true]);
  });
}

test("with the server down, execute throws, and the pause keeps", async () => {
  let id;
  const client = await connect({ llm, approval: { request: async (_, { executionId }) => (id = executionId, await kill(), yes) } });
  await assert.rejects(client.execute(`await atp.llm.call("a"); await api.shop.refund({}); return 1`), /fetch failed/);
  await restart();
  assert.deepEqual([completed(await client.resume(id, yes)), timesSent("/refund")], [1, 1]);
});

test("an app can break out to wait for a person, even after a batch", async () => {
  let id;
  const later = async (_, { executionId }) => { id = executionId; throw new stock.ClientCallbackError("later"); };
  const client = await connect({ llm, approval: { request: later } });
  await assert.rejects(client.execute(`await Promise.all([atp.llm.call("a"), atp.llm.call("b")]); await api.shop.refund({}); return 1`), stock.ClientCallbackError);
  assert.deepEqual([completed(await client.resume(id, yes)), timesSent("/refund")], [1, 1]);
});

test("a no from the command line stands against the client's yes", async () => {
  const client = await connect({});
  const paused = await client.execute(twoRefunds, byHand);
  await text(fermata("deny", baseID(paused)).stdout);
  assert.equal((await client.resume(paused.executionId, yes)).error.cause, "APPROVAL_DENIED");

  const cancelled = await client.execute(twoRefunds, byHand);
  await text(fermata("cancel", baseID(cancelled)).stdout);
  assert.equal((await client.resume(cancelled.executionId, yes)).status, "cancelled");
  assert.deepEqual(sent, []);
});

test("the audit trail goes on after a pause", async () => {
  const { executionId } = await (await connect()).execute(twoRefunds);
  const { body } = await post("/rpc", { "X-API-Key": key }, { jsonrpc: "2.0", id: 1, method: "execution.get", params: { executionId, timeline: true } });
  assert.equal(body.result.timeline.filter(event => event.eventType === "call.sent").length, 2);
});

test("an idle session outlasts many others", async () => {
  const idle = await connect();
  await Promise.all(Array.from({ length: 300 }, () => connect({})));
  assert.equal(completed(await idle.execute("return 1")), 1);
});

test("a pause that has expired says so", async () => {
  await restart({ limits: { pause: "50ms" } });
  const client = await connect({});
  const paused = await client.execute(twoRefunds, byHand);
  while ((await client.resume(baseID(paused))).status === "paused");
  await assert.rejects(client.resume(paused.executionId, yes), /expired/);
  await assert.rejects(client.resume("unknown", yes), /there is no execution/);

  let headers;
  const slow = await connect({
    approval: {
      async request(_, context) {
        while ((await post(`/api/resume/${baseID(context)}`, headers)).body.status === "paused");
        return approval.request();
      },
    },
  }, { hooks: { preRequest: ({ currentHeaders }) => (headers = currentHeaders, {}) } });
  assert.equal((await slow.execute(twoRefunds)).error.cause, "PAUSE_EXPIRED");
  assert.deepEqual(sent, []);
});
