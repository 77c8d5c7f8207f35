// Runs the script that is posted to it in Executor's QuickJS runtime, with the shop's operations as tools.
// Argument: the shop's URL.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { makeQuickJsExecutor, setQuickJSModule } from "@executor-js/runtime-quickjs";
import * as Effect from "effect/Effect";
import { newQuickJSWASMModule, newVariant, RELEASE_SYNC } from "quickjs-emscripten";

const shop = process.argv[2];

/** @type {Record<string, (args: any) => string>} */
const paths = {
  "shop.listOrders": ({ limit }) => `/orders?limit=${limit}`,
  "shop.getCustomer": ({ id, delay }) => `/customers/${id}${delay ? `?delay=${delay}` : ""}`,
  "shop.getNotes": () => "/notes",
};

/** @param {{ path: string, args: unknown }} call */
async function callShop({ path, args }) {
  const response = await fetch(shop + paths[path](args));
  if (!response.ok) throw new Error(`${path}: HTTP ${response.status}`);
  return response.json();
}

// With its default memory, which grows, the process aborts on a 10 MB result. Pages cost nothing until they are used.
const wasmMemory = new WebAssembly.Memory({ initial: 32768, maximum: 32768 });
setQuickJSModule(await newQuickJSWASMModule(newVariant(RELEASE_SYNC, { wasmMemory })));
const executor = makeQuickJsExecutor({ memoryLimitBytes: 512 * 1024 * 1024 }); // Fermata's default

const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
  const { code } = /** @type {{ code: string }} */ (await json(request));
  // The other servers call the tools api.
  const outcome = await Effect.runPromise(executor.execute(`const api = tools;\n${code}`, { invoke: (call) => Effect.promise(() => callShop(call)) }));
  response.end(JSON.stringify(outcome));
});
server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`listening on port ${port}`);
});
