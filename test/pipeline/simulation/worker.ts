import { chatJudge } from "../../../src/judges/chat/chat-judge.ts";
import { foundryJudge } from "../../../src/judges/foundry/foundry-judge.ts";
import { ServiceError } from "../../../src/util/errors.ts";
import { HOUR, MINUTE, SECOND } from "../../../src/util/time.ts";
import { joinPieces } from "../../stand-ins/memory-store.ts";
import { answerEach, listQuestions, TAKES_GROUPS, verdictText } from "../../stand-ins/chat.ts";
import { traceId } from "../../support/builders.ts";
import { watchRequest } from "./operator.ts";
import { OUTAGE, PRIVATE, USERS } from "./scenario.ts";

const transient = (what, retryAfterMs?) => new ServiceError("transient", what, { retryAfterMs });

const THROTTLED = ["transient", { retryAfterMs: 10 * MINUTE }];
const FOUNDRY_OUTAGES = { 400: ["permanent", { code: "judge_unavailable" }], 429: THROTTLED, 503: ["transient"] };
const CHAT_OUTAGES = {
  400: ["permanent"],
  429: THROTTLED,
  503: ["transient", { code: "server_error" }],
  rows: ["indeterminate"],
};

/**
 * The job as one worker sees it. Every call takes time, and before or after it takes effect the worker may be killed
 * (the call never returns) or paused, or the call may fail. `onDeath` hears of a kill.
 */
export function workerJob(world, onDeath) {
  const { clock, dice, scenario, count } = world;
  const { epoch } = world;
  let dead = false;
  // Only a worker that something happened to may leave a paid chat call for another to repeat.
  const worker = { disturbed: false, agents: world.agents, resumedAt: 0 };
  const faultOccurs = (fault) =>
    world.injectsFaults() &&
    dice.chance(scenario.odds[fault]) &&
    count(fault) &&
    (fault === "serviceFault" || (worker.disturbed = true));

  function dies() {
    if (!dead && (epoch !== world.epoch || faultOccurs("kill"))) {
      dead = worker.disturbed = true;
      onDeath();
    }
    return dead;
  }
  const pause = () => (faultOccurs("pause") ? dice.oneOf(5 * SECOND, 2 * MINUTE, 5 * HOUR) : 0);
  const after = (ms) => new Promise((resume) => clock.at(clock.now() + ms, resume));

  /** A request that has been sent arrives even if its sender dies. */
  function call(effect, { travelMs = pause() } = {}) {
    return new Promise((resolve, reject) => {
      if (dies()) return;
      const answer = (settle) => (value) => {
        const wait = pause();
        const deliver = () => dies() || settle(value);
        if (wait + travelMs > 0) worker.resumedAt = Math.max(worker.resumedAt, clock.now() + wait);
        if (wait > 0) clock.at(clock.now() + wait, deliver);
        else deliver();
      };
      const arrive = async () => effect();
      void after(travelMs + 1 + dice.upTo(40)).then(() =>
        epoch === world.epoch ? arrive().then(answer(resolve), answer(reject)) : dies(),
      );
    });
  }

  const onStorage =
    (method, isWrite) =>
    (...args) =>
      call(async () => {
        if (!faultOccurs("storageFault")) return method(...args);
        if (!isWrite || dice.chance(0.3)) throw transient("Storage answered 503.");
        await method(...args);
        // The answer was lost. Either the SDK's own retry meets the first write, or the call fails.
        if (dice.chance(0.5)) return method(...args);
        throw transient("Storage did not answer.");
      });
  const withFaults = ({ read, version, readStream, write, remove, list }) => ({
    version: onStorage(version, false),
    readStream: onStorage(readStream, false),
    writeStream: async (key, pieces, ifVersion) => onStorage(write, true)(key, await joinPieces(pieces), ifVersion),
    read: onStorage(read, false),
    list: onStorage(list, false),
    write: onStorage(write, true),
    remove: onStorage(remove, true),
  });

  const onService =
    (method) =>
    (...args) =>
      call(() => {
        if (faultOccurs("serviceFault"))
          throw dice.oneOf(transient("429", 40 * SECOND), transient("503"), transient("A partial result."));
        return method(...args);
      });

  /** Throws what the judge's client would during an outage. */
  function meetOutage(errors) {
    const error = errors[scenario.judgeOutage(clock.now())];
    if (error && count("calls in a judge's outage")) throw new ServiceError(error[0], OUTAGE, error[1]);
  }
  const onFoundry = (method) => onService((...args) => (meetOutage(FOUNDRY_OUTAGES), method(...args)));

  function start(request) {
    const traffic = scenario.traffic.get(request.agent.name).map(({ interaction }) => interaction);
    // Given an id, Foundry reads the trace itself.
    const readable = request.subjects.map(
      ({ key, interaction }) => interaction ?? traffic.find(({ traceId }) => traceId === key),
    );
    watchRequest(world, worker, JSON.stringify(readable));
    const frozenMs = faultOccurs("frozenPost") ? dice.oneOf(40 * SECOND, 3 * MINUTE, 4 * HOUR) : 0;
    if (frozenMs > 0) world.frozen.add(request.name);
    const effect = () => {
      meetOutage({ ...FOUNDRY_OUTAGES, 503: ["indeterminate"] });
      if (world.injectsFaults() && scenario.roleIsMissing(clock.now()))
        throw new ServiceError("setup", "A role is missing.");
      const fault =
        (faultOccurs("serviceFault") || faultOccurs("serviceFault")) && dice.oneOf("429", "503", "lost", "lost");
      if (fault === "429") throw transient("429", 40 * SECOND);
      const runId = fault === "503" ? undefined : world.foundry.start(request);
      if (fault) throw new ServiceError("indeterminate", "No answer.");
      return runId;
    };
    return call(effect, { travelMs: frozenMs });
  }

  const chatApiFor = (_url, agent) => ({
    ...TAKES_GROUPS,
    complete({ user }) {
      const sentAt = clock.now();
      watchRequest(world, worker, user);
      return call(() => {
        if (world.without !== "test prompt" || /Answer \d+/.test(user)) meetOutage(CHAT_OUTAGES);
        if (world.injectsFaults() && scenario.roleIsMissing(clock.now()))
          throw new ServiceError("setup", "The key is wrong.");
        const fault = faultOccurs("serviceFault") && dice.oneOf("429", "lost");
        if (fault === "429") throw transient("429", 40 * SECOND);
        // The judge's test prompt is of no pick.
        const [answer] = /Answer \d+/.exec(user) ?? [];
        // Now and then the model leaves a question out, which must then be asked again alone.
        const names = listQuestions(user).map(({ name }) => name);
        const given = names.length > 1 && dice.chance(0.2) ? names.slice(1) : names;
        const id = traceId(Number(answer?.split(" ")[1]));
        const saved = given.filter((name) =>
          ["passed", "failed"].some((one) => world.paid.has(`${id} ${name} ${one}`)),
        );
        world.chatCalls.push({ agent, answer, given, saved, worker, sentAt, lost: fault, tokens: 1000 });
        if (fault) throw new ServiceError("indeterminate", "No answer.");
        const words = `It says ${PRIVATE} to ${USERS.find((one) => user.includes(one))}.`;
        const content = answerEach(
          user,
          ({ name }) => (given.includes(name) ? verdictText(dice.chance(0.8) ? "pass" : "fail", words, PRIVATE) : null),
          [{ what: words, quote: PRIVATE, serious: true }],
        );
        return { content, cutOff: false, tokens: 1000 };
      });
    },
  });

  const { define, find, poll, cancel } = world.foundry;
  const collect = (run) => world.foundry.collect(run).slice(world.without === "first row" ? 1 : 0);
  const api = {
    start,
    listUnavailable: async () => [],
    remove: onFoundry(() => {}),
    ...Object.fromEntries(
      Object.entries({ define, find, poll, collect, cancel }).map(([name, method]) => [name, onFoundry(method)]),
    ),
  };
  return {
    agents: world.without === "new settings" ? scenario.agents : world.agents,
    deleteFoundryRun: onService(() => {}),
    results: withFaults(world.results),
    state: withFaults(world.state),
    traceSource({ name }) {
      const { scan, read } = world.sources.get(name);
      return { scan: onService(scan), read: onService(read) };
    },
    judges: { foundry: foundryJudge(() => api), chat: chatJudge(chatApiFor) },
    polls: { send: onStorage((message, delayMs) => world.send("polls", message, delayMs), true) },
    windows: { send: onStorage((message, delayMs) => world.send("windows", message, delayMs), true) },
    now: clock.now,
    log: (_level, entry) => world.logs.push(entry),
  };
}
