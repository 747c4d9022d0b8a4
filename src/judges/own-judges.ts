// A judge that a program passes to the library has no address, but settings, plans and run names know a judge by its
// endpoint. So it gets one under a top-level domain that cannot exist, which the built-in judges refuse to call.
import type { Environment } from "../util/credential.ts";
import type { Judges } from "./judges.ts";

export const OWN_JUDGE_URL = "https://own-judge.invalid/api/projects/own";

/** The settings that select each of these judges, where the program has not set them. */
export function withOwnJudges(env: Environment, { chat, foundry }: Partial<Judges>): Environment {
  const select = (endpoint: string, model: string) =>
    !env[endpoint]?.trim() && { [endpoint]: OWN_JUDGE_URL, [model]: env[model]?.trim() || "own" };
  const added = {
    ...(chat && select("SPOTCHECK_JUDGE_URL", "SPOTCHECK_JUDGE_MODEL")),
    ...(foundry && select("AZURE_AI_PROJECT_ENDPOINT", "AZURE_AI_MODEL_DEPLOYMENT_NAME")),
  };
  return Object.keys(added).length > 0 ? { ...env, ...added } : env;
}
