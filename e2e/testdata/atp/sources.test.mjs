import assert from "node:assert/strict";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { connect, folder, pathOf, restart, run, sent, upstreamURL } from "./harness.mjs";

const files = join(folder, "files");
mkdirSync(files);
writeFileSync(join(files, "note.txt"), "hello");
writeFileSync(join(folder, "forge.graphql"), `
  type Item { description: String, tags: [String], created_at: String }
  type Query { item: Item }
  type Mutation { archive: Boolean }`);
await restart({
  sources: {
    forge: { graphql: { url: `${upstreamURL}/graphql`, schema: "forge.graphql" } },
    files: { mcp: { command: process.execPath, args: [pathOf("../../../interop/node_modules/.bin/mcp-server-filesystem"), files] } },
    down: { graphql: { url: `${upstreamURL}/nothing` } },
  },
});

test("each kind of source has its place, and one that is down spoils nothing", async () => {
  const client = await connect();
  assert.deepEqual((await client.connect()).apiGroups, ["bank", "files", "forge", "mail-room", "shop"]);
  assert.deepEqual((await client.exploreAPI("/")).items.map(item => item.name), ["forge", "mcp", "openapi"]);
  for (const path of ["/forge/query/item", "/forge/mutation/archive", "/mcp/files/write_file"]) {
    assert.equal((await client.exploreAPI(path)).type, "function");
  }
  assert.equal((await client.execute(`await api.down.item({})`)).status, "network_error");
});

test("OpenAPI requests arrive as their document says", async () => {
  await run(`
    await api.bank.getPetById({id: 0});
    await api.bank.listOrders({tags: ["a", "b"], where: {x: 1}, page: 2});
    await api.bank.bulk({body: [1, 2]});
    await api.bank.form({name: "Rex"});
    await api.bank["pets/update"]({id: 1, body: {id: 2}});
    await api.shop.removePet({id: 1}).catch(() => {})`, { approval: { request: async () => ({ approved: false }) } });
  assert.deepEqual(sent.filter(line => !line.includes("/nothing")), ["GET /pets/0", "GET /orders?tags=a&tags=b&where[x]=1&page=2", "POST /bulk [1,2]", "POST /form name=Rex", `PUT /pets/1 {"id":2}`]);
});

test("GraphQL leaves out no ordinary field", async () => {
  assert.equal(await run(`return (await api.forge.item({})).description`), "A mug");
  assert.match(sent.join(), /description tags created_at/);
});

test("MCP keeps structuredContent, isError and destructiveHint", async () => {
  const asked = [];
  const result = await run(`const dir = ${JSON.stringify(files)};
    return [await api.files.read_text_file({path: dir + "/note.txt"}),
      await api.files.read_text_file({path: dir + "/none.txt"}).catch(e => e.code),
      await api.files.write_file({path: dir + "/new.txt", content: "x"}).catch(e => e.code)]`,
    { approval: { request: async message => (asked.push(message), { approved: false }) } });
  assert.deepEqual(result, [{ content: "hello" }, "TOOL_FAILED", "APPROVAL_DENIED"]);
  assert.deepEqual([asked, existsSync(join(files, "new.txt"))], [["Approve destructive operation: write_file"], false]);
});
