// Runs the user's own agent through the shell: a case on its standard input, and its new messages on its standard output.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { onExit } from "signal-exit";
import * as z from "zod";
import { parseJson } from "../traces/span.ts";
import type { Environment } from "../util/credential.ts";
import { digest } from "../util/digest.ts";
import { UsageError } from "../util/errors.ts";
import { SECOND } from "../util/time.ts";
import type { Reply } from "./attempt.ts";
import { type CaseMessage, chatMessageSchema } from "./case.ts";
import type { Target } from "./endpoint-target.ts";

const MAX_OUTPUT_CHARS = 4_000_000;
const STDERR_CHARS = 500;
/** With these, a shell says that it could not start the command. */
const NOT_STARTED = new Set([126, 127]);

const outputSchema = z.union([
  z.array(chatMessageSchema),
  z.object({ messages: z.array(chatMessageSchema) }).transform(({ messages }) => messages),
  z.string().transform((content): CaseMessage[] => [{ role: "assistant", content }]),
  chatMessageSchema.transform((message) => [message]),
]);

function readOutput(output: string, given: CaseMessage[]): Reply {
  const all = outputSchema.safeParse(parseJson(output.trim())).data;
  if (!all) return { failure: "its standard output was not messages in JSON" };
  // Many frameworks return the whole conversation.
  const messages = digest(all.slice(0, given.length)) === digest(given) ? all.slice(given.length) : all;
  const areOwn = messages.every(({ role }) => role === "assistant" || role === "tool");
  return areOwn ? { messages } : { failure: "its output held messages that are neither the assistant's nor a tool's" };
}

/** Spotcheck's own settings hold the judge's key and other secrets, none of which is the target's. */
const withoutSettings = (env: Environment): Environment =>
  Object.fromEntries(Object.entries(env).filter(([name]) => !/^SPOTCHECK_(?!TARGET_KEY$)/i.test(name)));

interface CommandOptions {
  command: string;
  env: Environment;
  timeoutMs: number;
  /** Gets the end of what a command that failed wrote to standard error. */
  onError: (stderr: string) => void;
}

export function commandTarget({ command, env, timeoutMs, onError }: CommandOptions): Target {
  const hasGroups = process.platform !== "win32";
  return async ({ expected: _expected, reason: _reason, ...one }, messages) => {
    // In a process group of its own, whatever the command starts can be ended with it.
    const child = spawn(command, {
      shell: true,
      detached: hasGroups,
      env: withoutSettings({ ...process.env, ...env }),
    });
    let [output, stderr, failure] = ["", "", undefined as string | undefined];
    function kill(): void {
      try {
        process.kill(hasGroups ? -child.pid! : child.pid!, "SIGKILL");
      } catch {
        // It has ended already.
      }
    }
    function stop(why: string): void {
      failure ??= why;
      kill();
      for (const stream of [child.stdout, child.stderr]) stream.destroy();
    }
    const forget = onExit(kill);
    const timer = setTimeout(() => stop(`it gave no answer in ${timeoutMs / SECOND} s`), timeoutMs);
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      if ((output += text).length > MAX_OUTPUT_CHARS) stop("it wrote over 4 million characters");
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => (stderr = (stderr + text).slice(-STDERR_CHARS)));
    // A command need not read its input.
    child.stdin.on("error", () => {}).end(`${JSON.stringify({ ...one, messages })}\n`);
    child.on("exit", kill);
    const [code] = (await once(child, "close").finally(() => {
      clearTimeout(timer);
      forget();
    })) as [number | null];
    if (code !== null && NOT_STARTED.has(code))
      throw new UsageError(`--command could not be started: ${stderr.trim()}`);
    if (code === 0 && !failure) return readOutput(output, messages);
    if (stderr.trim()) onError(stderr.trim());
    return { failure: failure ?? (code === null ? "it was killed" : `it exited with ${code}`) };
  };
}
