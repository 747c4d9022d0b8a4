// An OpenAI-compatible chat endpoint. Its refusals are shaped like those of the services that it stands for.
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { sendJson, serve } from "./loopback.ts";

const invalid = (message, more = {}) => ({
  status: 400,
  body: { error: { message, param: null, code: null, ...more } },
});

export const verdictText = (verdict, reason = "It fits the request.", kind = "") =>
  JSON.stringify({ reason, verdict, kind });

/** The questions in a prompt's last message, each as its evaluator's name and its text. */
export const listQuestions = (user) =>
  (/<questions \w+>\n((?:(?!<questions )[^])*)$/.exec(user)?.[1] ?? "")
    .split(/^## /m)
    .slice(1)
    .map((text) => ({ name: text.split("\n")[0], text }));

/** A whole answer. `decide({ name, text })` gives a question's `verdictText`, or nothing to leave it out. */
export function answerEach(user, decide, mistakes = []) {
  const verdicts = listQuestions(user).map((one) => [one.name, JSON.parse(decide(one) ?? "null") ?? undefined]);
  return JSON.stringify({ mistakes, verdicts: Object.fromEntries(verdicts) });
}

/** Gives a lone `verdictText` to every question that was asked, and leaves any other text as it is. */
export const spreadVerdict = (user, content) =>
  typeof content === "string" && /^\{"reason":.*\}$/.test(content) && listQuestions(user).length > 1
    ? answerEach(user, () => content)
    : content;

/** The rest of a `JudgeApi`, for a double that takes the client's place. */
export const TAKES_GROUPS = { takesGroups: async () => true, recordGroup: async () => {} };

const isGrouping = ({ user = "" }) => /(^|\n\n)\{"issues":\[.*"failures":\[.*\]\}$/.test(user);

/** `group({ issues, failures })` gives the answer's list of issues, or anything that `answer` may give. */
export function answerGrouping(user, group = (_asked) => []) {
  const answer = group(JSON.parse(user.slice(user.lastIndexOf("\n") + 1)));
  return Array.isArray(answer) ? JSON.stringify({ issues: answer }) : answer;
}

function refusal(body, refuses) {
  const format = body.response_format?.type;
  if (refuses.includes(format)) return invalid(`This model has no 'response_format' of type '${format}'.`);
  if (refuses.includes("max_tokens") && "max_tokens" in body) {
    return invalid("Send 'max_completion_tokens' instead.", { param: "max_tokens", code: "unsupported_parameter" });
  }
  if (refuses.includes("temperature") && "temperature" in body) {
    return invalid("Only the default is allowed.", { param: "temperature", code: "unsupported_value" });
  }
  return undefined;
}

/**
 * `answer({ system, user, body, count })` gives the model's text, or `{ content, finish, refusal, promptTokens }`, or a
 * whole HTTP answer as `{ status, body, headers }`. `options` may be changed while it runs. A lone `verdictText`
 * answers every question, unless `bare` is set. `usage` adds to what is reported. Calls that group failures go
 * to `group`, and are listed in `groupings`.
 */
export async function startChat(given = {}) {
  const options = {
    answer: () => verdictText("pass"),
    refuses: [],
    delayMs: 0,
    bare: false,
    usage: {},
    key: undefined,
    model: "judge",
    ...given,
  };
  const [requests, groupings] = [[], []];
  const load = { now: 0, peak: 0 };

  async function respond(request, call) {
    if (options.key && request.headers.authorization !== `Bearer ${String(options.key)}`) {
      const error = { message: `Wrong key: ${request.headers.authorization}`, code: "invalid_api_key" };
      return { status: 401, body: { error } };
    }
    if (request.url === "/v1/models") return { status: 200, body: { data: [{ id: options.model }] } };
    if (request.url !== "/v1/chat/completions") return { status: 404, body: "Not found" };
    if (call.body.model !== options.model)
      return { status: 404, body: { error: { code: "model_not_found", message: "No." } } };
    const refused = refusal(call.body, options.refuses);
    if (refused) return refused;

    await sleep(options.delayMs);
    const answer = await Promise.resolve(
      isGrouping(call) ? answerGrouping(call.user, options.group) : options.answer(call),
    );
    if (answer.status) return answer;
    const {
      content = null,
      finish = "stop",
      promptTokens,
      ...rest
    } = typeof answer === "string" ? { content: answer } : answer;
    const prompt = promptTokens ?? Math.ceil((call.system.length + call.user.length) / 3);
    call.tokens = prompt + 20;
    const text = options.bare ? content : spreadVerdict(call.user, content);
    const choices = [{ finish_reason: finish, message: { role: "assistant", content: text, ...rest } }];
    return {
      status: 200,
      body: {
        choices,
        usage: { prompt_tokens: prompt, completion_tokens: 20, total_tokens: call.tokens, ...options.usage },
      },
    };
  }

  const server = await serve(async (request, response) => {
    const body = request.method === "POST" ? await json(request) : { messages: [] };
    const [system, user = system] = body.messages.map(
      ({ content }) => content.map?.(({ text }) => text).join("") ?? content,
    );
    const call = { system, user, body, headers: request.headers, count: requests.length + 1, at: performance.now() };
    (isGrouping(call) ? groupings : requests).push(call);
    load.peak = Math.max(load.peak, ++load.now);
    const answer = await respond(request, call);
    load.now--;
    call.status = answer.status;
    sendJson(response, answer.status, answer.body, answer.headers);
  });
  const url = `${server.url}/v1`;
  return {
    ...server,
    url,
    env: { SPOTCHECK_JUDGE_URL: url, SPOTCHECK_JUDGE_MODEL: "judge" },
    options,
    requests,
    groupings,
    load,
  };
}
