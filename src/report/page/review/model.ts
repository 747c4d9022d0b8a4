export interface Step {
  kind: "system" | "user" | "assistant" | "call" | "result";
  text: string;
}

/** All that the page to label in holds. */
export interface ReviewPage {
  /** Names this set of picks, in the browser's storage and in the saved file. */
  id: string;
  agent: string;
  evaluator: string;
  criteria: string | undefined;
  /** What the judge was given to judge. Absent for turns. */
  unit?: string;
  picks: { traceId: string; steps: Step[] }[];
}
