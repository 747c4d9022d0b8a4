import { hashId, readPrivacy } from "../privacy/hashes.ts";
import type { Where } from "../results/where.ts";
import { ServiceError } from "../util/errors.ts";
import type { Context } from "./context.ts";

/** A user's id, and with `redact` any personal value, is stored as its keyed hash, so each value is also looked for in that form. */
export async function resolveWhere(context: Context, where: Where | undefined): Promise<Where | undefined> {
  if (!where) return undefined;
  const privacy = await readPrivacy(context.stores().state).catch((error: unknown) => {
    // Whoever may read only the results has no key, and can still name a slice by its hash.
    if (!(error instanceof ServiceError) || error.kind !== "setup") throw error;
  });
  if (!privacy) return where;
  const hashes = new Map([...where.values()].flat().map((value) => [value, hashId(privacy, "dimension", value)]));
  return Object.assign(new Map(where), { hashes });
}
