import type { Command } from "commander";
import { createContext } from "../../commands/context.ts";
import { addOutFlag } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

export function addMcpCommand(program: Command, { env, now }: Terminal): void {
  addOutFlag(program.command("mcp"))
    .description("let a coding agent read issues and picks: a read-only MCP server on standard input and output")
    .action(async ({ out }: { out?: string }) => {
      const { createMcpServer } = await import("../../mcp/server.ts");
      const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
      serveStdio(() => createMcpServer(createContext({ env, out, now })));
    });
}
