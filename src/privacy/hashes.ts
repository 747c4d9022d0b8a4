// The one document of the state's `privacy/`: the key under which ids are hashed, and the hashes of what was erased.
import { createHmac, randomBytes } from "node:crypto";
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";

export const PRIVACY_KEY = "privacy/erased.json";

const privacySchema = z.object({
  format: z.literal(1),
  /** The key of `hashId`. Without it, a stored hash cannot be tested against a guess. */
  key: z.string(),
  /** The hashes of the ids whose text must not come back. */
  erased: z.array(z.string()),
  /** The hashes of erased requests and answers, by which later turns that repeat them are recognised. */
  erasedTurns: z.array(z.string()).optional(),
  /** When each erasure was first asked for, with the hashes of its ids. */
  erasures: z.array(z.object({ at: z.iso.datetime(), erased: z.array(z.string()) })).optional(),
});
export type Privacy = z.infer<typeof privacySchema>;
export const privacyDocument = defineDocument(privacySchema);

export const newPrivacy = (): Privacy => ({ format: 1, key: randomBytes(32).toString("hex"), erased: [] });

/** One for the process, so that the hashes of a command that stores nothing agree with each other. */
const THROWAWAY = newPrivacy();

/** Where there is none yet, the key is a throwaway, so call `updatePrivacy` before any hash is stored. */
export const readPrivacy = async (state: Store): Promise<Privacy> =>
  (await readDocument(state, PRIVACY_KEY, privacyDocument))?.value ?? THROWAWAY;

export type Erased = Partial<Pick<Privacy, "erased" | "erasedTurns">>;

/** Stores a key if there is none, and adds to what is erased. With `at`, it is a request, and is recorded with that date. */
export async function updatePrivacy(
  state: Store,
  { erased = [], erasedTurns = [] }: Erased = {},
  at?: string,
): Promise<Privacy> {
  const stored = await updateDocument(state, PRIVACY_KEY, privacyDocument, (current) => {
    const privacy = current ?? newPrivacy();
    const ids = [...new Set([...privacy.erased, ...erased])];
    const turns = [...new Set([...(privacy.erasedTurns ?? []), ...erasedTurns])];
    const isKnown = ids.length === current?.erased.length && turns.length === (current.erasedTurns?.length ?? 0);
    const dated = at &&
      !findErasureTime(privacy, erased) && { erasures: [...(privacy.erasures ?? []), { at, erased }] };
    if (isKnown && !dated) return undefined;
    return { ...privacy, ...dated, erased: ids, ...(turns.length > 0 && { erasedTurns: turns }) };
  });
  return stored!;
}

/** The time by which all of these hashes had been erased, if that is known. */
export function findErasureTime({ erasures = [] }: Privacy, erased: string[]): string | undefined {
  const left = new Set(erased);
  for (const { at, erased: own } of erasures) {
    for (const hash of own) left.delete(hash);
    if (left.size === 0) return at;
  }
  return undefined;
}

const HASH_PREFIX = "hmac-";

type IdKind = "trace" | "conversation" | "user" | "dimension" | "pick" | "label" | "shared trace" | "turn";

/** A stored id may be a hash already, and then stays as it is. */
export const hashId = ({ key }: Privacy, kind: IdKind, id: string): string =>
  id.startsWith(HASH_PREFIX)
    ? id
    : HASH_PREFIX + createHmac("sha256", key).update(`${kind} ${id}`).digest("hex").slice(0, 32);
