import type { Command } from "commander";
import { createContext } from "../../commands/context.ts";
import { parseIfNumeric } from "../../config/environment.ts";
import type { ServeOptions } from "../../server/serve.ts";
import { addOutFlag, type Flags } from "../flags.ts";
import type { Terminal } from "../terminal.ts";

export function addServeCommand(program: Command, { env, now, print, say }: Terminal): void {
  addOutFlag(program.command("serve"))
    .description("serve the report on this machine, with every pick and with labelling, and print its address")
    .option("--port <n>", "listen on this port, or with 0 on any that is free (default: 7380)", parseIfNumeric)
    .action(async ({ out, ...options }: Flags<ServeOptions>) => {
      const { serve } = await import("../../server/serve.ts");
      const context = createContext({ env, out, now, log: (_level, { message }) => say(message) });
      print((await serve(context, options)).url);
      say("Press Ctrl+C to stop.");
    });
}
