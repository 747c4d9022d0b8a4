import { ISSUE, isIssueId } from "../model/issues.ts";
import { hashId, readPrivacy } from "../privacy/hashes.ts";
import { findIssue } from "../results/issues.ts";
import { issueFiles } from "../results/repository.ts";
import type { Where } from "../results/where.ts";
import { ServiceError, UsageError } from "../util/errors.ts";
import type { Context } from "./context.ts";

async function checkIssues({ stores }: Context, ids: string[]): Promise<void> {
  const known = ids.length > 0 ? (await issueFiles.readAll(stores().results)).flatMap(({ issues }) => issues) : [];
  const unknown = ids.find((id) => !findIssue(known, id));
  if (unknown) throw new UsageError(`There is no issue "${unknown}". \`spotcheck issues\` lists them.`);
}

/** A user's id, and with `redact` any personal value, is stored as its keyed hash, so each value is also looked for in that form. */
export async function resolveWhere(context: Context, where: Where | undefined): Promise<Where | undefined> {
  if (!where) return undefined;
  await checkIssues(context, where.get(ISSUE)?.filter(isIssueId) ?? []);
  const privacy = await readPrivacy(context.stores().state).catch((error: unknown) => {
    // Whoever may read only the results has no key, and can still name a slice by its hash.
    if (!(error instanceof ServiceError) || error.kind !== "setup") throw error;
  });
  if (!privacy) return where;
  const hashes = new Map([...where.values()].flat().map((value) => [value, hashId(privacy, "dimension", value)]));
  return Object.assign(new Map(where), { hashes });
}
