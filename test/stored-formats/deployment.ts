// One installation of Spotcheck on a fake clock, with the services around it. It can be saved to a folder at any
// moment, and a later release can restore it and carry on.
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, sep } from "node:path";
import { json } from "node:stream/consumers";
import { startChat } from "../stand-ins/chat.ts";
import { startFoundry } from "../stand-ins/foundry.ts";
import { sendJson, serve } from "../stand-ins/loopback.ts";
import { openFolder, openLibrary, openTraces, runCommand } from "./product.ts";

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;

/**
 * The project's endpoint is part of plans, of the folder under `evals/` and of an adhoc run's name, so it must be the
 * same in every test run. Requests for it are sent to the stand-in's port; `fetch` itself refuses port 9.
 */
const ENDPOINT = "http://127.0.0.1:9/api/projects/test";
/** The chat judge's address is part of plans too. */
export const CHAT_URL = "http://127.0.0.1:9/v1";

const HANDLERS = { polls: "poll", windows: "window", poisonedPolls: "pollPoison" };

export const traceId = (n) => `b${n.toString(16).padStart(31, "0")}`;

/** The judge passes every trace but the second. It knows the first six by id, and finds them in any window. */
const JUDGE = {
  verdict: (row) => row.traceId !== traceId(2) && row.responseId !== "resp_2",
  traces: [1, 2, 3, 4, 5, 6].map((n) => ({
    traceId: traceId(n),
    spans: [{ conversation_id: `conv_${n}`, response_id: `resp_${n}` }],
  })),
};

export const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

export function writeFile(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** The documents in a folder of results and state, by path. A file of JSON lines holds several. */
export function readDocuments(folder) {
  const paths = readdirSync(folder, { recursive: true }).filter((path) => /\.jsonl?$/.test(path));
  const parse = (path) => {
    const text = readFileSync(join(folder, path), "utf8");
    return (path.endsWith(".jsonl") ? text.split("\n").filter(Boolean) : [text]).map((one) => JSON.parse(one));
  };
  return Object.fromEntries(paths.map((path) => [path.replaceAll(sep, "/"), parse(path)]));
}

class Killed extends Error {}

/** Starts an empty deployment. Close it before starting another, as it replaces the global `fetch`. */
export async function startDeployment() {
  const folder = mkdtempSync(join(tmpdir(), "spotcheck-release-"));
  const out = join(folder, "stored");
  mkdirSync(out);
  const now = () => deployment.now;
  const foundry = await startFoundry({ ...JUDGE, now });
  const chat = await startChat();
  const realFetch = globalThis.fetch;
  globalThis.fetch = (url, init) =>
    realFetch(new Request(url).url.replace(ENDPOINT, foundry.endpoint).replace(CHAT_URL, chat.url), init);
  const webhook = await serve(async (request, response) => {
    const notice = await json(request);
    if (!deployment.webhookIsDown) deployment.notices.push(notice);
    sendJson(response, deployment.webhookIsDown ? 503 : 200, {});
  });

  const env = () => ({
    ...process.env,
    AZURE_AI_PROJECT_ENDPOINT: ENDPOINT,
    AZURE_AI_MODEL_DEPLOYMENT_NAME: "judge",
    SPOTCHECK_WEBHOOK_URL: webhook.url,
    SPOTCHECK_LOGS_ENDPOINT: webhook.url.replace("http:", "https:"),
    ...(deployment.agent && { SPOTCHECK_AGENTS: JSON.stringify([deployment.agent]) }),
    ...deployment.env,
  });

  let diesAt, isDead, source;
  function checkAlive(path, text = "") {
    isDead ||= diesAt?.(path, text);
    if (isDead) throw new Killed();
  }
  const mortal = (store, prefix) => ({
    ...store,
    write: async (key, text, version) => (checkAlive(prefix + key, text), store.write(key, text, version)),
    remove: async (key, version) => (checkAlive(prefix + key), store.remove(key, version)),
  });
  async function send(queue, body) {
    checkAlive(`queues/${queue}`);
    deployment.messages.push({ queue, body: JSON.parse(JSON.stringify(body)) });
  }
  async function library() {
    const { results, state } = deployment.stores;
    const stores = { results: mortal(results, ""), state: mortal(state, "state/") };
    if (!("traces.jsonl" in deployment.files)) deployment.addFile("traces.jsonl", '{"resourceSpans":[]}\n');
    source ??= await openTraces(join(folder, "traces.jsonl"));
    const log = (_level, entry) => deployment.logged.push(entry);
    return openLibrary({ env: env(), stores, source, send, now, log });
  }

  const deployment = {
    now: 0,
    /** The entry of SPOTCHECK_AGENTS, and any other settings. */
    agent: undefined,
    env: {},
    messages: [],
    /** Input files by name. The functions read `traces.jsonl` in place of Application Insights. */
    files: {},
    /** A command that stopped before its end, and that its user will repeat. */
    unfinishedCommand: undefined,
    webhookIsDown: false,
    webhookUrl: webhook.url,
    notices: [],
    logged: [],
    foundry,
    chat,
    library,
    out,
    stores: openFolder(out),

    addFile(name, text) {
      deployment.files[name] = text;
      writeFile(join(folder, name), text);
    },
    pathOf: (name) => join(folder, name),
    tick: async () => (await library()).handlers.tick(),
    deliver: async ({ queue, body }) => (await library()).handlers[HANDLERS[queue]](body),
    /** Delivers the waiting messages, then those that they cause, with the clock standing still. */
    async deliverAll(rounds = 6) {
      for (let round = 0; round < rounds; round++) {
        for (const message of deployment.messages.splice(0)) await deployment.deliver(message);
      }
    },
    run(...args) {
      const withPaths = args.map((arg) => (arg in deployment.files ? join(folder, arg) : arg));
      return runCommand([...withPaths, "--out", out], { env: env(), now });
    },
    /** Does `work` in a process that dies just before the first write for which `isLast(path, text)` holds. */
    async kill(isLast, work = deployment.tick) {
      diesAt = isLast;
      await work().catch((error) => (isDead ? undefined : Promise.reject(error)));
      if (!isDead) throw new Error("The process never came to the write at which it was to die.");
      [diesAt, isDead] = [undefined, false];
    },

    /** Everything that the product has stored or queued, by path. */
    documents() {
      const documents = readDocuments(out);
      for (const { queue, body } of deployment.messages) (documents[`queues/${queue}`] ??= []).push(body);
      return documents;
    },
    save(target) {
      cpSync(out, join(target, "stored"), { recursive: true, filter: (path) => path !== join(out, "report") });
      const { agent, messages, files, unfinishedCommand } = deployment;
      const { evals, runs } = foundry;
      const saved = { now: now(), agent, env: deployment.env, messages, files, unfinishedCommand, evals, runs };
      writeFile(join(target, "surroundings.json"), `${JSON.stringify(saved)}\n`);
    },
    restore(target) {
      const { evals, runs, files, ...rest } = readJson(join(target, "surroundings.json"));
      cpSync(join(target, "stored"), out, { recursive: true });
      for (const [name, text] of Object.entries(files)) deployment.addFile(name, text);
      foundry.evals.push(...evals);
      foundry.runs.push(...runs);
      Object.assign(deployment, rest);
    },
    async close() {
      globalThis.fetch = realFetch;
      await Promise.all([foundry.close(), chat.close(), webhook.close(), source?.close()]);
      rmSync(folder, { recursive: true });
    },
  };
  return deployment;
}

/** A later release may word these differently. That each is there still counts. */
const WORDING = new Set(["notes", "cause", "message", "problem"]);
const hideWording = (value) => (Array.isArray(value) ? value.map(hideWording) : value && "(text)");

/** What is compared after the work is finished. Rollups and alert state show in summaries and notices. */
const OUTCOME_PATHS = /^(runs|status|rollups\/history|state\/(plans|content|cursors|cuts|spending|evals))\//;

/** Lets a restored deployment carry on for 18 hours with every service healthy. Returns its command's exit code. */
export async function carryOn(deployment) {
  const { unfinishedCommand, now: start } = deployment;
  await deployment.deliverAll();
  deployment.now = start + 10 * MINUTE;
  await deployment.deliverAll();
  const exitCode = unfinishedCommand && (await deployment.run(...unfinishedCommand)).code;
  // Without an agent there is no timer, as the functions refuse to start.
  for (const hours of deployment.agent ? [2, 9, 18] : []) {
    deployment.now = start + hours * HOUR;
    await deployment.tick();
    await deployment.deliverAll();
  }
  return exitCode;
}

/**
 * Carries on, and returns the documents that changed (null for a removed one), every run at Foundry, and the notices
 * sent, with new random ids replaced by their rank.
 */
export async function finishWork(deployment) {
  const { foundry } = deployment;
  const before = deployment.documents();
  const known = JSON.stringify([before, foundry.evals, foundry.runs]);
  const exitCode = await carryOn(deployment);
  const after = deployment.documents();
  const changed = Object.keys({ ...before, ...after })
    .filter((path) => OUTCOME_PATHS.test(path) && JSON.stringify(before[path]) !== JSON.stringify(after[path]))
    .sort();
  const outcome = {
    exitCode,
    evals: foundry.evals.length,
    runs: foundry.runs.map(({ id, eval_id, name, status, data_source }) => ({
      id,
      eval_id,
      name,
      status,
      ...(!known.includes(id) && { data_source }),
    })),
    notices: deployment.notices.map(({ text: _text, ...notice }) => notice),
    documents: Object.fromEntries(changed.map((path) => [path, after[path] ?? null])),
  };
  const ranks = new Map();
  const text = JSON.stringify(outcome, (key, value) => (WORDING.has(key) ? hideWording(value) : value));
  return JSON.parse(
    text.replace(/eval(run)?_[\da-f]{32}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}/g, (id) => {
      if (!known.includes(id) && !ranks.has(id)) ranks.set(id, `new-${ranks.size + 1}`);
      return ranks.get(id) ?? id;
    }),
  );
}
