// Keeps each reply of a target until its run is stored, so that a kill pays again only for calls in flight. A reply is
// encrypted under its own request, so only someone who has the case can read it, and the state holds no text to erase.
import { createCipheriv, createDecipheriv, randomBytes } from "node:crypto";
import * as z from "zod";
import { defineDocument } from "../model/document.ts";
import { readDocument, updateDocument } from "../storage/documents.ts";
import type { Store } from "../storage/store.ts";
import { digest } from "../util/digest.ts";
import type { Reply } from "./attempt.ts";

const CIPHER = "aes-256-ctr";
const replyDocument = defineDocument(z.object({ format: z.literal(1), iv: z.hex(), reply: z.base64() }));
const startDocument = defineDocument(z.object({ format: z.literal(1), id: z.string() }));

/** `name` identifies the cases and the target. Unless it `resumes`, what an earlier command left under it is not used. */
export async function openCheckpoint(state: Store, name: string, resumes: boolean) {
  const prefix = `replays/${name}/`;
  let leftUnused = false;
  const { id } = (await updateDocument(state, `${prefix}start.json`, startDocument, (earlier) => {
    leftUnused = earlier !== undefined && !resumes;
    return earlier && resumes ? undefined : { format: 1 as const, id: randomBytes(8).toString("hex") };
  }))!;
  return {
    /** The same for every command that resumes this one. */
    id,
    leftUnused,
    async remember(request: unknown, ask: () => Promise<Reply>): Promise<Reply> {
      const [key, secret] = [
        `${prefix}${digest([id, request], 32)}.json`,
        Buffer.from(digest([request, id], 64), "hex"),
      ];
      const stored = (await readDocument(state, key, replyDocument))?.value;
      if (stored) {
        const decipher = createDecipheriv(CIPHER, secret, Buffer.from(stored.iv, "hex"));
        return JSON.parse(decipher.update(stored.reply, "base64").toString()) as Reply;
      }
      const [reply, iv] = [await ask(), randomBytes(16)];
      const encrypted = createCipheriv(CIPHER, secret, iv).update(JSON.stringify(reply)).toString("base64");
      await state.write(key, JSON.stringify({ format: 1, iv: iv.toString("hex"), reply: encrypted }));
      return reply;
    },
    async remove(): Promise<void> {
      for (const key of await state.list(prefix)) await state.remove(key);
    },
  };
}
