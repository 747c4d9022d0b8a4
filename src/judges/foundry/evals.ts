// Finds or creates the eval that a run belongs to, and caches its id in the state store.
import * as z from "zod";
import type { Agent } from "../../config/agent.ts";
import { defineDocument } from "../../model/document.ts";
import { readDocument, updateDocument } from "../../storage/documents.ts";
import { keySegment, type Store } from "../../storage/store.ts";
import { digest } from "../../util/digest.ts";
import { DAY } from "../../util/time.ts";
import { type FoundryClient, isNotFound, maybeText, Rejection, withId } from "./client.ts";
import { buildDefinition, type Definition, JUDGE_PARAMETERS, type JudgeParameter } from "./definition.ts";
import type { RunRequest } from "./run-body.ts";
import type { RunInput } from "./run-inputs.ts";

/** Past this many definitions, an agent's oldest is forgotten, and made again if it is ever needed. */
const MAX_EVALS_PER_AGENT = 50;

const projectSchema = z.object({ format: z.literal(1), judgeParameter: z.enum(JUDGE_PARAMETERS) });
export const projectDocument = defineDocument(projectSchema);
const evalsSchema = z.object({
  format: z.literal(1),
  evals: z.array(z.object({ digest: z.string(), id: z.string() })),
});
export const evalsDocument = defineDocument(evalsSchema);
type Evals = z.infer<typeof evalsSchema>["evals"];

/** Regions gain evaluators, so one window a day tries again. */
const UNAVAILABLE_FOR_MS = DAY;
/** By evaluator, until when it is left out. */
const unavailableSchema = z.object({ format: z.literal(1), until: z.record(z.string(), z.number()) });
const unavailableDocument = defineDocument(unavailableSchema);

/** What is known of one project: the name it takes for the judge's parameter, the evaluators that it lacks, and its evals. */
export function evalCache(state: Store, endpoint: string) {
  const folder = `evals/${digest(endpoint.replace(/\/+$/, ""))}`;
  const projectKey = `${folder}/project.json`;
  const unavailableKey = `${folder}/unavailable.json`;
  const agentKey = (agent: string) => `${folder}/agents/${keySegment(agent)}.json`;
  const idIn = (evals: Evals | undefined, digest: string) => evals?.find((entry) => entry.digest === digest)?.id;

  const update = (agent: string, change: (evals: Evals) => Evals) =>
    updateDocument(state, agentKey(agent), evalsDocument, (current): z.infer<typeof evalsSchema> => ({
      format: 1,
      evals: change(current?.evals ?? []).slice(-MAX_EVALS_PER_AGENT),
    }));

  return {
    async judgeParameter(): Promise<JudgeParameter> {
      return (await readDocument(state, projectKey, projectDocument))?.value.judgeParameter ?? "model";
    },
    async useJudgeParameter(judgeParameter: JudgeParameter): Promise<void> {
      const next = { format: 1, judgeParameter } as const;
      await updateDocument(state, projectKey, projectDocument, (current) =>
        current?.judgeParameter === next.judgeParameter ? undefined : next,
      );
    },
    async listUnavailable(now: number): Promise<string[]> {
      const until = (await readDocument(state, unavailableKey, unavailableDocument))?.value.until ?? {};
      return Object.entries(until).flatMap(([name, time]) => (now < time ? name : []));
    },
    async markUnavailable(names: string[], now: number): Promise<void> {
      const marked = Object.fromEntries(names.map((name) => [name, now + UNAVAILABLE_FOR_MS]));
      await updateDocument(state, unavailableKey, unavailableDocument, (current) => ({
        format: 1 as const,
        until: { ...current?.until, ...marked },
      }));
    },
    async findId(agent: string, digest: string): Promise<string | undefined> {
      return idIn((await readDocument(state, agentKey(agent), evalsDocument))?.value.evals, digest);
    },
    /** Gives the id that was stored first, so that racing workers agree on one eval. */
    async remember(agent: string, digest: string, id: string): Promise<string> {
      const stored = await update(agent, (evals) => (idIn(evals, digest) ? evals : [...evals, { digest, id }]));
      return idIn(stored?.evals, digest) ?? id;
    },
    async forget(agent: string, id: string): Promise<void> {
      await update(agent, (evals) => evals.filter((entry) => entry.id !== id));
    },
  };
}

const RECENT_EVALS = 100;
const MAX_AGENT_NAME = 60;

/** The project's newest evals. */
export function listEvals(client: FoundryClient, limit: number) {
  const answer = z.object({ data: z.array(withId.extend({ name: maybeText })) });
  return client.get({ doing: "list evals", quotable: true, path: ["evals"], query: { order: "desc", limit }, answer });
}

const rejectsJudgeParameter = (error: unknown): boolean =>
  error instanceof Rejection && error.kind === "permanent" && error.category === "judge_parameter";

/** Eval definitions cannot be edited, so each is known by its digest, made once and reused. */
export function evalDefinitions(client: FoundryClient, cache: ReturnType<typeof evalCache>) {
  const pending = new Map<string, Promise<string>>();

  /** Adopts the eval of an earlier try whose answer was lost. */
  async function findRecent(name: string): Promise<string | undefined> {
    try {
      return (await listEvals(client, RECENT_EVALS)).data.find((entry) => entry.name === name)?.id;
    } catch (error) {
      // A duplicate eval costs nothing, and if the project is at fault, creating one will say so.
      if (isNotFound(error) || (error instanceof Rejection && error.kind === "permanent")) return undefined;
      throw error;
    }
  }

  async function create(name: string, definition: Definition): Promise<string> {
    const body = { name, ...definition };
    return (await client.post({ doing: "create an eval", quotable: true, path: ["evals"], body, answer: withId })).id;
  }

  async function findOrCreate(agent: string, definition: Definition): Promise<string> {
    const key = digest(definition);
    const remembered = await cache.findId(agent, key);
    if (remembered) return remembered;
    const name = `spotcheck-${agent.slice(0, MAX_AGENT_NAME)}-${digest([agent, key], 12)}`;
    return cache.remember(agent, key, (await findRecent(name)) ?? (await create(name, definition)));
  }

  function getEvalId(agent: string, definition: Definition): Promise<string> {
    const key = digest([agent, definition]);
    const id = pending.get(key) ?? findOrCreate(agent, definition).finally(() => pending.delete(key));
    pending.set(key, id);
    return id;
  }

  async function isDeleted(evalId: string, signal: AbortSignal): Promise<boolean> {
    try {
      await client.get({ doing: "read an eval", quotable: true, path: ["evals", evalId], answer: z.unknown(), signal });
      return false;
    } catch (error) {
      if (isNotFound(error)) return true;
      throw error;
    }
  }

  return {
    async define(agent: Agent, batch: RunInput): Promise<string> {
      const judgeParameter = await cache.judgeParameter();
      try {
        return await getEvalId(agent.name, buildDefinition(agent, batch, judgeParameter));
      } catch (error) {
        if (!rejectsJudgeParameter(error)) throw error;
        // Also back to `model`, so that one wrong guess cannot stop all of a project's judging for good.
        const other = judgeParameter === "model" ? "deployment_name" : "model";
        const id = await getEvalId(agent.name, buildDefinition(agent, batch, other));
        await cache.useJudgeParameter(other);
        return id;
      }
    },

    /** Learns from a run that was rejected. Gives the reason if `define` will now answer with another eval. */
    async outdatedBy(rejection: Rejection, { agent, batch, evalId }: RunRequest, signal: AbortSignal) {
      if (rejectsJudgeParameter(rejection)) {
        await cache.useJudgeParameter("deployment_name");
        const current = await cache.findId(agent.name, digest(buildDefinition(agent, batch, "deployment_name")));
        return current === evalId ? undefined : "Foundry wants the judge model as deployment_name";
      }
      const mayBeDeleted = isNotFound(rejection) || rejection.serviceCodes.some((code) => code.endsWith("NotFound"));
      if (!mayBeDeleted || rejection.category === "setup") return undefined;
      // The answer does not say what was not found, and it may as well be an evaluator.
      if (!(await isDeleted(evalId, signal))) return undefined;
      await cache.forget(agent.name, evalId);
      return `The eval ${evalId} was deleted`;
    },
  };
}
