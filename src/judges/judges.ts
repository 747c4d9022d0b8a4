import type { TokenCredential } from "@azure/identity";
import type { JudgeName } from "../config/evaluators.ts";
import type { Store } from "../storage/store.ts";
import { lazyAdapter } from "../util/lazily.ts";
import { memoize } from "../util/memoize.ts";
import type { Judge } from "./judge.ts";

export type Judges = Record<JudgeName, Judge>;

/** Every judge, joined to its real service. Each is loaded at its first call. */
export const createJudges = ({ credential, state }: { credential: TokenCredential; state: Store }): Judges => ({
  foundry: lazyAdapter<Judge>({ step: true }, async () => {
    const { foundryApi } = await import("./foundry/api.ts");
    const { foundryJudge } = await import("./foundry/foundry-judge.ts");
    return foundryJudge(memoize((endpoint) => foundryApi({ endpoint, credential, state })));
  }),
});
