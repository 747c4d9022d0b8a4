// A read-only MCP server, through which a coding agent learns what an agent gets wrong.
import { McpServer } from "@modelcontextprotocol/server";
import * as z from "zod";
import manifest from "../../package.json" with { type: "json" };
import { compare } from "../commands/compare.ts";
import type { Context } from "../commands/context.ts";
import { errorMessage } from "../util/errors.ts";
import { shorten } from "../util/text.ts";
import { toReply, UNTRUSTED_NOTICE } from "./reply.ts";
import { getIssue, listAgents, listIssues, outlinePick, readMessage } from "./tools.ts";

const INSTRUCTIONS =
  "Spotcheck samples and judges AI agents' production traffic. To fix what an agent gets wrong, list its issues, get one's " +
  `brief, read its examples, change the agent, and run the brief's replay commands before and after. ${UNTRUSTED_NOTICE}`;

const agent = z.string().optional().describe("Needed only where several agents have the same id");
const offset = z.int().nonnegative().optional().describe("The nextOffset of an earlier reply");
const time = z.string().optional().describe("An ISO 8601 date or time. By default the last week of results");
const period = { from: time, to: time };
const pick = { traceId: z.string(), agent };

export function createMcpServer(context: Context): McpServer {
  const server = new McpServer({ name: "spotcheck", version: manifest.version }, { instructions: INSTRUCTIONS });
  function addTool<Shape extends z.ZodRawShape>(
    name: string,
    description: string,
    shape: Shape,
    read: (context: Context, input: z.output<z.ZodObject<Shape>>) => Promise<object>,
  ): void {
    const inputSchema: z.ZodType = z.object(shape);
    const annotations = { readOnlyHint: true, openWorldHint: false };
    server.registerTool(name, { description, inputSchema, annotations }, (input) =>
      read(context, input as z.output<z.ZodObject<Shape>>)
        .then(toReply)
        .catch((error: unknown) => ({
          isError: true,
          content: [{ type: "text" as const, text: shorten(errorMessage(error), 2000) }],
        })),
    );
  }
  addTool(
    "list_agents",
    "Lists the agents, with their success rates over the last week of results.",
    { offset },
    listAgents,
  );
  addTool(
    "list_issues",
    "Lists what agents get wrong, each with its share of the traffic.",
    { agent: z.string().optional(), ...period, offset },
    listIssues,
  );
  addTool(
    "get_issue",
    "Gives an issue's brief: its share, its trend, what changed, quoted examples, and the commands that try a fix.",
    { id: z.string(), agent, ...period },
    getIssue,
  );
  addTool(
    "outline_pick",
    "Outlines one judged conversation: its verdicts, its mistakes and the start of each message.",
    { ...pick, offset },
    outlinePick,
  );
  addTool(
    "read_message",
    "Reads one message of a judged conversation, or its retrieved context, or its tools' definitions.",
    { ...pick, index: z.union([z.int().nonnegative(), z.enum(["context", "tools"])]), offset },
    readMessage,
  );
  const side = z.string().describe("agent, agent:version or agent@FROM..TO");
  addTool(
    "compare",
    "Says whether b is better or worse than a, or that it cannot tell yet.",
    {
      a: side,
      b: side,
      where: z.array(z.string()).optional().describe("Such as tenant=acme"),
      pairBy: z.string().optional().describe("input, where both ran the same cases"),
    },
    (_, { a, b, ...options }) => compare(context, a, b, options),
  );
  return server;
}
