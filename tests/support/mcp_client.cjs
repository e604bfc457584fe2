// Lists and calls tools with the official client. Arguments: a protocol version, and a URL or a program.
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");

async function main(version, target) {
  const options =
    version < "2026"
      ? { supportedProtocolVersions: [version], versionNegotiation: { mode: "legacy" } }
      : { versionNegotiation: { mode: { pin: version } } };
  const client = new Client({ name: "test", version: "1" }, options);
  const headers = { Authorization: `Bearer ${process.env.MCP_AUTH_TOKEN}` };
  await client.connect(
    target.startsWith("http")
      ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } })
      : new StdioClientTransport({ command: target, args: ["--stdio"], env: process.env }),
  );
  const { tools } = await client.listTools();
  const ran = await client.callTool({ name: "exec", arguments: { command: "head -n 1 notes.txt" } });
  const refused = await client.callTool({ name: "read_file", arguments: {} });
  const { resources } = await client.listResources();
  const { prompts } = await client.listPrompts();
  const agreed = client.getNegotiatedProtocolVersion();
  console.log(JSON.stringify({ agreed, tools: tools.length, ran, refused, resources, prompts }));
  await client.close();
}

main(...process.argv.slice(2));
