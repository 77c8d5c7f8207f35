// Runs the script that is posted to it in Code Mode, with the shop's operations as tools.
import { DynamicWorkerExecutor } from "@cloudflare/codemode";

/** @typedef {{ LOADER: WorkerLoader, SHOP: Fetcher }} Env */

/**
 * @param {Fetcher} shop
 * @returns {import("@cloudflare/codemode").ResolvedProvider}
 */
function shopTools(shop) {
  /** @param {string} path */
  async function get(path) {
    const response = await shop.fetch(`https://shop${path}`);
    if (!response.ok) throw new Error(`${path}: HTTP ${response.status}`);
    return response.json();
  }
  return {
    name: "shop",
    prelude: "const api = { shop };", // the name that the other servers give it
    fns: {
      listOrders: (args) => get(`/orders?limit=${/** @type {{ limit: number }} */ (args).limit}`),
      getCustomer(args) {
        const { id, delay } = /** @type {{ id: number, delay?: number }} */ (args);
        return get(`/customers/${id}${delay ? `?delay=${delay}` : ""}`);
      },
      getNotes: () => get("/notes"),
    },
  };
}

/** @type {ExportedHandler<Env>} */
export default {
  async fetch(request, env) {
    const { code } = /** @type {{ code: string }} */ (await request.json());
    const executor = new DynamicWorkerExecutor({ loader: env.LOADER });
    // Code Mode asks models for an async arrow function.
    return Response.json(await executor.execute(`async () => {\n${code}\n}`, [shopTools(env.SHOP)]));
  },
};
