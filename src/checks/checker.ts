// Runs all of an agent's checks, the built-in ones and its own, and keeps a fault in one from harming the others.
import type { Agent } from "../config/agent.ts";
import type { CheckSetting } from "../config/check-schema.ts";
import type { Interaction } from "../model/interaction.ts";
import { BUILT_IN_CHECKS, BUILT_IN_SERIES, type CheckOutcome, type CheckResults } from "../model/results.ts";
import { digest } from "../util/digest.ts";
import { UsageError } from "../util/errors.ts";
import { SECOND } from "../util/time.ts";
import { checkIdsGrounded, checkNoRepeatedAnswer } from "./answer-checks.ts";
import { combineTurns, runChecks } from "./checks.ts";
import { loadModule } from "./modules.ts";
import { type Check, compileRule } from "./rules.ts";

/** Past either limit a check is not called again in that window, so that the window ends within a function's time. */
const MAX_TIMEOUTS = 3;
const MAX_TOTAL_MS = 60 * SECOND;

interface OwnCheck {
  name: string;
  series: string;
  check: Check;
}

function prepareCheck(setting: CheckSetting): OwnCheck {
  const { name, module: path, ...rule } = setting;
  try {
    if (path === undefined) return { name, series: digest(rule), check: compileRule(setting) };
    const { source, check } = loadModule(path);
    return { name, series: digest([source, rule]), check };
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`In the check "${name}", ${error.message}`) : error;
  }
}

/** Compiles the rules and loads the modules. Throws a `UsageError` for one that cannot be used. */
export const prepareChecks = ({ checks }: Pick<Agent, "checks">): OwnCheck[] | undefined => checks?.map(prepareCheck);

export interface CheckedInteraction {
  /** A check that errored is `skipped` here. */
  outcomes: CheckResults & Record<string, CheckOutcome>;
  errored: string[];
}

/** The checks of one agent for one window. */
export interface Checker {
  checks: { name: string; series: string }[];
  run(interaction: Interaction): CheckedInteraction;
  /** A sentence for each check that has errored so far. */
  listProblems(): string[];
}

export function createChecker(agent: Partial<Pick<Agent, "checks" | "unit">> = {}): Checker {
  const own = (prepareChecks(agent) ?? []).map((one) => ({ ...one, errors: 0, timeouts: 0, spentMs: 0, first: "" }));
  const isStopped = ({ timeouts, spentMs }: (typeof own)[number]) => timeouts >= MAX_TIMEOUTS || spentMs > MAX_TOTAL_MS;

  function call(one: (typeof own)[number], interaction: Interaction): ReturnType<Check> {
    if (isStopped(one)) return { cause: `had taken over ${MAX_TOTAL_MS / SECOND} seconds in all` };
    const started = performance.now();
    const result = one.check(interaction);
    one.spentMs += performance.now() - started;
    return result;
  }

  function checkTurn(interaction: Interaction, turns?: Interaction[]): CheckedInteraction {
    const outcomes: CheckedInteraction["outcomes"] = runChecks(interaction);
    outcomes.ids_grounded = checkIdsGrounded(interaction, turns);
    outcomes.no_repeated_answer = checkNoRepeatedAnswer(interaction);
    const errored: string[] = [];
    for (const one of own) {
      const result = call(one, interaction);
      outcomes[one.name] = result === true ? "passed" : result === false ? "failed" : "skipped";
      if (typeof result !== "object") continue;
      errored.push(one.name);
      one.errors++;
      if (result.timedOut) one.timeouts++;
      one.first ||= `On trace ${interaction.traceId} it ${result.cause}.`;
    }
    return { outcomes, errored };
  }

  return {
    checks: [
      ...BUILT_IN_CHECKS.map((name) => ({ name, series: BUILT_IN_SERIES })),
      ...own.map(({ name, series }) => ({ name, series })),
    ].map((check) =>
      agent.unit === "conversation" ? { ...check, series: digest([check.series, agent.unit]) } : check,
    ),

    run(interaction) {
      if (!interaction.turns) return checkTurn(interaction);
      const turns = interaction.turns.map((turn) => checkTurn(turn, interaction.turns));
      const outcomes = combineTurns(turns.map((turn) => turn.outcomes));
      // A turn that could not be checked may be the one that fails.
      const errored = [...new Set(turns.flatMap((turn) => turn.errored))].filter((name) => outcomes[name] !== "failed");
      for (const name of errored) outcomes[name] = "skipped";
      return { outcomes, errored };
    },

    listProblems: () =>
      own
        .filter(({ errors }) => errors > 0)
        .map(
          (one) =>
            `The check ${one.name} errored on ${one.errors} of the traces, which enter no rate. ${one.first}` +
            (isStopped(one) ? " It was stopped for the rest of this window." : ""),
        ),
  };
}
