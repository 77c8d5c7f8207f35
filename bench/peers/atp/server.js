// Serves ATP on a free loopback port.
// Arguments: the shop's URL, and a JSON object of OpenAPI files by source name.
import { createServer as createHTTPServer } from "node:http";
import { createServer, loadOpenAPI } from "@mondaydotcomorg/atp-server";

const [baseURL, documents] = process.argv.slice(2);

// The limits are Fermata's defaults. ATP's own allow only ten LLM calls.
const atp = createServer({ logger: "none", execution: { llmCalls: 1000, memory: 512 * 1024 * 1024 } });
for (const [name, file] of Object.entries(JSON.parse(documents))) {
  atp.use(await loadOpenAPI(file, { name, baseURL }));
}

// ATP's own listen() binds every interface. Connections stay open between turns.
const server = createHTTPServer({ keepAliveTimeout: 0 }, atp.handler());
server.listen(0, "127.0.0.1", () => {
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  console.log(`listening on port ${port}`);
});
