import type { Judge } from "../judges/judge.ts";
import type { Content } from "./content.ts";
import type { Job } from "./job.ts";
import type { StoredPlan } from "./plan.ts";

/** One plan with paid runs, in the hands of one worker. */
export interface Work {
  job: Job;
  stored: StoredPlan;
  judge: Judge;
  content: Content;
}
