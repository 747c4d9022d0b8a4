import type { TokenCredential } from "@azure/identity";
import type { JudgeName } from "../config/evaluator-schema.ts";
import type { Settings } from "../config/settings.ts";
import type { Store } from "../storage/store.ts";
import { lazyAdapter } from "../util/lazily.ts";
import { memoize } from "../util/memoize.ts";
import type { Judge } from "./judge.ts";

export type Judges = Record<JudgeName, Judge>;

interface JudgeOptions {
  credential: TokenCredential;
  state: Store;
  /** The chat judge's key, and the URL that it was set for. */
  judgeKey?: Settings["judgeKey"];
}

/** Every judge, joined to its real service. Each is loaded at its first call. */
export const createJudges = ({ credential, state, judgeKey }: JudgeOptions): Judges => ({
  chat: lazyAdapter<Judge>({ step: true }, async () => {
    const { chatApi } = await import("./chat/client.ts");
    const { chatJudge } = await import("./chat/chat-judge.ts");
    // A stored plan may name another endpoint than the settings do, and that one must not get the key.
    const keyFor = (url: string) => (url === judgeKey?.url ? judgeKey.key : undefined);
    const apiAt = memoize((url) => memoize((model) => chatApi({ url, model, key: keyFor(url), credential }, state)));
    return chatJudge((url, model) => apiAt(url)(model));
  }),
  foundry: lazyAdapter<Judge>({ step: true }, async () => {
    const { foundryApi } = await import("./foundry/api.ts");
    const { foundryJudge } = await import("./foundry/foundry-judge.ts");
    return foundryJudge(memoize((endpoint) => foundryApi({ endpoint, credential, state })));
  }),
});
