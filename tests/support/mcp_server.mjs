// A real MCP server on the official SDK. Usage: node mcp_server.mjs NODE_MODULES stdio|http LOG [ARGUMENT...]
// It adds a line to LOG for each client that has asked for its tools, with all that the client gave it.

import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [modules, mode, log, ...args] = process.argv.slice(2);
const sdk = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/${path}.js`);

async function serve(transport, given) {
  const server = new (sdk("server/index").Server)({ name: "pond", version: "1.0.0" }, { capabilities: { tools: {} } });
  server.setRequestHandler(sdk("types").ListToolsRequestSchema, ({ params }) => {
    const tool = (name, description) => ({ name, description, inputSchema: { type: "object" } });
    if (!params?.cursor) return { tools: [tool("count", `Counts with ${process.env.POND_TOKEN}`)], nextCursor: "2" };
    appendFileSync(log, `${JSON.stringify({ mode, pid: process.pid, ...given })}\n`);
    return { tools: [tool("feed", "Feeds the otters")] };
  });
  await server.connect(transport);
}

if (mode === "stdio") {
  await serve(new (sdk("server/stdio").StdioServerTransport)(), { args, env: process.env, cwd: process.cwd() });
} else {
  const listener = createServer(async (request, response) => {
    const { authorization } = request.headers;
    if (authorization !== `Bearer ${args[0]}`) return response.writeHead(401).end(`${authorization?.slice(7)} is wrong`);
    const transport = new (sdk("server/streamableHttp").StreamableHTTPServerTransport)({});
    await serve(transport, { headers: request.headers });
    await transport.handleRequest(request, response);
  }).listen(0, "127.0.0.1", () => console.log(listener.address().port));
}
