import { checkProject } from "../judges/foundry/api.ts";
import { FOUNDRY_USER, grantOnFoundry, LIST_PROJECTS } from "./az.ts";
import { type Examination, expected, type Finding } from "./finding.ts";

export async function checkEndpoint({ terminal, credential, caller }: Examination, endpoint: string): Promise<Finding> {
  terminal.progress("Asking the Foundry project");
  const about = { check: "project", subject: endpoint } as const;
  const failure = await checkProject({ endpoint, credential }).catch(expected);
  if (!failure)
    return {
      ...about,
      status: "ok",
      message: "It lists its evals. Only --judge-one tries the judge model and the project's own access.",
    };
  const { message } = failure;
  if (message.includes(FOUNDRY_USER))
    return { ...about, status: "failed", message, commands: [grantOnFoundry(caller, endpoint)] };
  return {
    ...about,
    status: "failed",
    message,
    commands: message.includes("AZURE_AI_PROJECT_ENDPOINT") ? [LIST_PROJECTS] : [],
  };
}
