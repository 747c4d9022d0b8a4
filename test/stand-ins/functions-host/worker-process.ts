import { fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { fileURLToPath } from "node:url";

const WORKER = fileURLToPath(new URL("worker.mjs", import.meta.url));

/** The worker process ended, as opposed to a function that threw. */
export class WorkerGone extends Error {}

/** Loads `main` in a child process that has exactly the variables in `env`. */
export async function startWorker({ main, cwd, env }) {
  const child = fork(WORKER, [main], { cwd, env, execArgv: [], stdio: ["ignore", "pipe", "pipe", "ipc"] });
  const pending = new Map();
  const logs = [];
  let output = "";
  let gone;
  let usage;

  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  child.on("message", ({ log, id, value, error }) => {
    if (log) return void logs.push(log);
    const call = pending.get(id);
    pending.delete(id);
    if (error) call.reject(Object.assign(new Error(), error));
    else call.resolve(value);
  });
  const ended = once(child, "close").then(([code, signal]) => {
    gone = new WorkerGone(`The worker ended with ${signal ?? `exit code ${code}`}\n${output}`.trim());
    for (const call of pending.values()) call.reject(gone);
  });
  const answerTo = (id) => new Promise((resolve, reject) => pending.set(id, { resolve, reject }));

  return {
    registered: await answerTo("load"),
    logs,
    output: () => output,
    usage: () => usage,
    async invoke(call) {
      if (gone) throw gone;
      const id = randomUUID();
      child.send({ id, ...call }, () => {}); // If it cannot be sent the worker is ending, which rejects the call.
      const answer = await answerTo(id);
      usage = answer.usage;
      return answer.http;
    },
    async kill() {
      child.kill("SIGKILL");
      await ended;
    },
  };
}
