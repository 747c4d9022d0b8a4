// Runs a check that the user wrote as a module. It gets a thread of its own, where it can be stopped if it hangs, and
// where it cannot end the process or change the interaction. The caller waits for it, because a pool is filled by
// synchronous calls.
import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import { digest } from "../util/digest.ts";
import { errorMessage, UsageError } from "../util/errors.ts";
import { SECOND } from "../util/time.ts";
import type { Check, CheckError } from "./rules.ts";

const LOAD_TIMEOUT_MS = 15 * SECOND;
const CALL_TIMEOUT_MS = 2 * SECOND;

/**
 * The thread's code is text, so that a bundle needs no second file. It reports the type and place of an error and not
 * its message, which may quote a user. Standard output is kept for results, so what a check prints goes to stderr.
 */
const THREAD_SOURCE = `
const { port, answered, url } = require("node:worker_threads").workerData;
const reply = (message) => {
  port.postMessage(message);
  Atomics.store(answered, 0, 1);
  Atomics.notify(answered, 0);
};
const describe = (error) => {
  const line = String(error?.stack).split(url + ":")[1]?.match(/^\\d+/);
  return "threw " + (error instanceof Error ? error.constructor.name : "a value") + (line ? " at line " + line : "");
};
process.stdout.write = process.stderr.write = (text) => require("node:fs").writeSync(2, text) >= 0;
process.exit = () => { throw new Error("A check must not call process.exit"); };
process.on("uncaughtException", () => {});
import(url).then(({ default: check }) => {
  if (typeof check !== "function") return reply({ cause: "its default export is not a function" });
  port.on("message", async (interaction) => {
    try {
      const result = await check(interaction);
      const isValid = typeof result === "boolean" || result === undefined;
      reply(isValid ? { result } : { cause: "returned something other than true, false or undefined" });
    } catch (error) {
      reply({ cause: describe(error) });
    }
  });
  reply({});
}, (error) => reply({ cause: String(error) }));
`;

interface Thread {
  worker: Worker;
  port: MessagePort;
  answered: Int32Array;
}

type Reply = { result?: boolean } | CheckError;

function awaitReply({ worker, port, answered }: Thread, timeoutMs: number): Reply {
  // The notification for the last reply can come late, so only the flag tells that this reply is there.
  while (Atomics.exchange(answered, 0, 0) === 0) {
    if (Atomics.wait(answered, 0, 0, timeoutMs) !== "timed-out") continue;
    void worker.terminate();
    return { cause: `did not finish within ${timeoutMs / SECOND} seconds`, timedOut: true };
  }
  return receiveMessageOnPort(port)!.message as Reply;
}

function startThread(path: string): Thread | CheckError {
  const { port1: port, port2 } = new MessageChannel();
  const answered = new Int32Array(new SharedArrayBuffer(4));
  const workerData = { port: port2, answered, url: pathToFileURL(path).href };
  const worker = new Worker(THREAD_SOURCE, { eval: true, execArgv: [], workerData, transferList: [port2] });
  // A thread that dies shows as a call with no reply.
  worker.on("error", () => {}).unref();
  const thread = { worker, port, answered };
  const reply = awaitReply(thread, LOAD_TIMEOUT_MS);
  if (!("cause" in reply)) return thread;
  void worker.terminate();
  return reply;
}

function refuse(path: string, cause: string): never {
  throw new UsageError(
    `the module ${path} cannot be loaded: ${cause}. Allowed: the path, from the working folder, of an ES module ` +
      "whose default export is a function. `npm run package` deploys the folder checks/.",
  );
}

const RELATIVE_IMPORT = /\b(?:from|import|require)[\s(]*["'](\.\.?\/[^"'\n]+)["']/g;

/** Covers the files that it imports by a relative path. Line endings are ignored, so Windows has the same series. */
function digestModule(path: string): string {
  const texts = new Map([[path, ""]]);
  for (const file of texts.keys()) {
    try {
      texts.set(file, readFileSync(file, "utf8").replaceAll("\r\n", "\n"));
    } catch (error) {
      // Loading the module tells a missing import from one that is only in a comment.
      if (file === path) refuse(path, errorMessage(error));
    }
    for (const [, name] of texts.get(file)!.matchAll(RELATIVE_IMPORT)) {
      const imported = resolve(dirname(file), name!);
      texts.set(imported, texts.get(imported) ?? "");
    }
  }
  return digest([...texts.values()].join(""));
}

interface LoadedModule {
  /** The digest of the module's files. */
  source: string;
  check: Check;
  stop: () => void;
}

/** Agents, windows and invocations share a module's thread for as long as its files stay the same. */
const loaded = new Map<string, LoadedModule>();

/** Throws a `UsageError` if the module cannot be loaded. */
export function loadModule(given: string): LoadedModule {
  const path = resolve(given);
  const source = digestModule(path);
  const known = loaded.get(path);
  if (known?.source === source) return known;
  known?.stop();

  const first = startThread(path);
  let thread = "cause" in first ? refuse(path, first.cause) : (first as Thread | undefined);
  const check: Check = (interaction) => {
    const started = thread ?? startThread(path);
    if ("cause" in started) return { cause: "could not be loaded again", timedOut: true };
    started.port.postMessage(interaction);
    const reply = awaitReply(started, CALL_TIMEOUT_MS);
    thread = "timedOut" in reply ? undefined : started;
    return "cause" in reply ? reply : reply.result;
  };
  function stop(): void {
    void thread?.worker.terminate();
    thread = undefined;
  }
  const module = { source, check, stop };
  loaded.set(path, module);
  return module;
}
