// The stored documents of issues: one for each agent, and one beside each run's picks.
import * as z from "zod";
import { defineDocument } from "./document.ts";
import { openEnum, openObject } from "./open-schemas.ts";

/** The name by which `--where` asks for an issue, unless the user has a dimension of that name. */
export const ISSUE = "issue";

/** A model's issue has its id as its cause. Any other cause is the key of a symptom. */
export const isIssueId = (cause: string): boolean => /^i\d+$/.test(cause);

const runReference = z.object({ run: z.string(), from: z.number() });
export type RunReference = z.infer<typeof runReference>;
const pickReference = runReference.extend({ key: z.string() });
export type PickReference = z.infer<typeof pickReference>;

/** A trace that is no pick comes with the hashes by which `erase` knows its user and its conversations. */
const titleSource = pickReference.extend({
  userHashes: z.array(z.string()).optional(),
  otherConversationHashes: z.array(z.string()).optional(),
});
export type TitleSource = z.infer<typeof titleSource>;

const issueSchema = openObject({
  id: z.string(),
  title: z.string(),
  /** A model groups the judge's failures. The others are counted over the whole pool. */
  source: openEnum(["judge", "check", "crash"]),
  /** What stands for it in a run: its id, the ids that were merged into it, and the keys of its symptoms. */
  causes: z.array(z.string()),
  /** The series of the evaluators or checks that have found it. Traffic that none of them saw says nothing about it. */
  foundBy: z.array(z.string()),
  firstSeen: z.iso.datetime(),
  lastSeen: z.iso.datetime(),
  /** The picks from which its title was worded. Erasing one of them removes the title. */
  namedFrom: z.array(titleSource).optional(),
  /** Its title is a placeholder, until a pick gives it a better one. */
  untitled: z.boolean().optional(),
  renamed: z.boolean().optional(),
  ignored: z.boolean().optional(),
  /** Oldest first. `at` is the end of the window that decided it, and `since` the estimated start of the change. */
  changes: z.array(
    openObject({
      state: z.enum(["fixed", "returned"]),
      at: z.number(),
      since: z.number(),
      before: z.number(),
      after: z.number(),
      live: z.boolean(),
    }),
  ),
});
export type StoredIssue = z.infer<typeof issueSchema>;
export type StateChange = StoredIssue["changes"][number];

/** Counts of observations, of which `hits` had the issue and `unexplained` failed without being in any. */
const countsSchema = z.object({ size: z.number(), hits: z.number(), unexplained: z.number() });
export type Counts = z.infer<typeof countsSchema>;

/** Where the test of one issue's share stands. src/issues/states.ts says what the fields mean. */
const trackerSchema = z.object({
  changes: issueSchema.shape.changes,
  level: countsSchema,
  stretch: countsSchema.extend({ windows: z.number(), since: z.number() }).optional(),
  /** The most windows for which it has been absent, and then occurred again. */
  longestGap: z.number(),
});
export type Tracker = z.infer<typeof trackerSchema>;

const windowSchema = z.object({
  run: z.string(),
  from: z.number(),
  to: z.number(),
  live: z.boolean(),
  /** It has failures that the model was not offered, and that may be of any issue. */
  ungrouped: z.boolean().optional(),
  /** The effective sample size of each series that saw the window. */
  sizes: z.record(z.string(), z.number()),
  /** By cause, how many of those observations had it. */
  hits: z.record(z.string(), z.number()),
});
export type IssueWindow = z.infer<typeof windowSchema>;

/** The causes of a run's failed picks, by `itemKey`. A failure that was offered and is in no issue has none. */
const runCausesSchema = openObject({
  format: z.literal(1),
  picks: z.array(z.tuple([z.string(), z.array(z.string())])),
  /** The model has been offered the run's failures, even if there were none. */
  grouped: z.boolean(),
});
export const runCausesDocument = defineDocument(runCausesSchema);
export type RunCauses = z.infer<typeof runCausesSchema>;

/** The work in progress shares the issues' document, so that one write stores all that a paid answer says. */
const agentIssuesSchema = openObject({
  format: z.literal(1),
  agent: z.string(),
  issues: z.array(issueSchema),
  /** How many ids were ever given out. */
  lastId: z.number(),
  /** The tokens that grouping has used in all. */
  tokens: z.number(),
  /** Stored runs that are still to be looked at. One that is `counted` waits only for the model. */
  queue: z.array(runReference.extend({ revision: z.number(), counted: z.boolean(), tries: z.number() })),
  /** Failures in no issue, newest first, to be offered again. */
  waiting: z.array(pickReference),
  /** Symptoms that only one conversation has had, each with the hash of that conversation. */
  seenOnce: z.array(z.object({ key: z.string(), conversation: z.string(), firstSeen: z.iso.datetime() })),
  /** What is still to be written beside the runs. */
  unsaved: z.array(runReference.extend(runCausesSchema.omit({ format: true }).shape)),
  /** Recent windows in their order. Earlier ones, up to `foldedUntil`, are summed up in `trackers`, by issue. */
  windows: z.array(windowSchema),
  foldedUntil: z.number().optional(),
  trackers: z.record(z.string(), trackerSchema),
  /** By issue, the state that was last announced. */
  announced: z.record(z.string(), z.string()),
  lease: z.object({ by: z.string(), until: z.number() }).optional(),
  /** After a call that failed, the model is left alone until then. */
  pause: z.object({ until: z.number(), cause: z.string() }).optional(),
});
export const agentIssuesDocument = defineDocument(agentIssuesSchema);
export type AgentIssues = z.infer<typeof agentIssuesSchema>;

export const createAgentIssues = (agent: string): AgentIssues => ({
  format: 1,
  agent,
  issues: [],
  lastId: 0,
  tokens: 0,
  queue: [],
  waiting: [],
  seenOnce: [],
  unsaved: [],
  windows: [],
  trackers: {},
  announced: {},
});
