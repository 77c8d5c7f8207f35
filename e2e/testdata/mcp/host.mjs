// An MCP host made of an official client, and driven by a Go test.
//
//   node host.mjs OPTIONS
//
// Each line of input is the params of a tools/call, with what the person will reply. Each line
// of output has what came of one: the result, and the questions and progress sent on the way.
import { createRequire } from "node:module"
import { createInterface } from "node:readline"

const require = createRequire(new URL("../../../interop/", import.meta.url))
const { era, url, key, command, args, env, elicits, samples } = JSON.parse(process.argv[2])

const sdk = era === "2025"
  ? Object.assign({}, ...["client/index", "client/stdio", "client/streamableHttp", "types"].map(part => require(`@modelcontextprotocol/sdk/${part}.js`)))
  : { ...require("@modelcontextprotocol/client"), ...require("@modelcontextprotocol/client/stdio") }

const client = new sdk.Client({ name: "test-host", version: "1" }, {
  capabilities: { ...elicits && { elicitation: { form: {} } }, ...samples && { sampling: {} } },
  ...era !== "2025" && { versionNegotiation: { mode: { pin: "2026-07-28" } } },
})

let turn
if (elicits) {
  // The person gives the turn's replies in order, and then keeps to the last.
  client.setRequestHandler(era === "2025" ? sdk.ElicitRequestSchema : "elicitation/create", async ({ params }) => {
    turn.asked.push(params.message)
    const reply = turn.replies.length > 1 ? turn.replies.shift() : turn.replies[0]
    if (reply.action !== "crash") return reply
    process.kill(reply.pid ?? transport.pid, "SIGKILL")
    turn.abandon()
    throw new Error("Fermata is gone")
  })
}
if (samples) {
  client.setRequestHandler(era === "2025" ? sdk.CreateMessageRequestSchema : "sampling/createMessage", async ({ params }) => {
    const text = params.messages[0].content.text.includes("broken") ? "Refund." : '"keep"'
    return { role: "assistant", model: "test", content: { type: "text", text } }
  })
}

const transport = url
  ? new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${key}` } } })
  : new sdk.StdioClientTransport({ command, args, env })
await client.connect(transport)

for await (const line of createInterface({ input: process.stdin })) {
  const { replies, ...params } = JSON.parse(line)
  const crash = new AbortController()
  turn = { replies, asked: [], progress: [], abandon: () => crash.abort() }
  const options = { signal: crash.signal, onprogress: ({ message }) => turn.progress.push(message) }
  const call = era === "2025" ? client.callTool(params, undefined, options) : client.callTool(params, options)
  const outcome = await call.then(result => ({ result }), error => ({ error: String(error) }))
  console.log(JSON.stringify({ ...outcome, asked: turn.asked, progress: turn.progress }))
}
await client.close()
