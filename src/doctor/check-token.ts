import { once } from "node:events";
import type { TokenCredential } from "@azure/identity";
import * as z from "zod";
import type { Settings } from "../config/settings.ts";
import type { Environment } from "../util/credential.ts";
import { SECOND } from "../util/time.ts";
import { type Caller, expected, type Finding } from "./finding.ts";

const DEADLINE_MS = 60 * SECOND;

const claim = z.string().optional().catch(undefined);
const claimsSchema = z.object({ oid: claim, tid: claim, upn: claim, scp: claim, idtyp: claim });

/** Only to say who is asking: Azure does not promise that a token can be read. */
function claimsOf(token: string): z.infer<typeof claimsSchema> {
  try {
    return claimsSchema.parse(JSON.parse(Buffer.from(token.split(".")[1] ?? "", "base64url").toString()));
  } catch {
    return {};
  }
}

/** The audience of the first service that the settings have Spotcheck sign in to. */
function firstAudience({ agents, logsAudience, storage, hostStorage }: Settings): string | undefined {
  if (agents.some((agent) => agent.appInsightsResourceId)) return logsAudience ?? "https://api.loganalytics.io";
  if (agents.some((agent) => agent.projectEndpoint)) return "https://ai.azure.com";
  return [storage, hostStorage].some((account) => account && "blobUrl" in account)
    ? "https://storage.azure.com"
    : undefined;
}

export async function checkToken(
  settings: Settings,
  credential: TokenCredential,
  env: Environment,
): Promise<{ finding: Finding; caller?: Caller }> {
  const audience = firstAudience(settings);
  if (!audience)
    return { finding: { check: "token", status: "skipped", message: "No setting names a service to sign in to." } };

  const abortSignal = AbortSignal.timeout(DEADLINE_MS);
  const answer = await Promise.race([
    credential.getToken(`${audience}/.default`, { abortSignal }).catch(expected),
    once(abortSignal, "abort").then(() => null),
  ]);
  if (!answer || answer instanceof Error) {
    const cause = answer?.message ?? `No token for ${audience} came within ${DEADLINE_MS / SECOND} seconds.`;
    const signIn = /managedidentity/i.test(env.AZURE_TOKEN_CREDENTIALS ?? "")
      ? ["unset AZURE_TOKEN_CREDENTIALS", "az login"]
      : ["az login"];
    const message = `${cause}\nChecks that need a token are left out. On your own machine, sign in:`;
    return { finding: { check: "token", status: "failed", message, commands: signIn } };
  }

  const { oid, tid, upn, scp, idtyp } = claimsOf(answer.token);
  const isUser = idtyp === "user" || scp !== undefined;
  const who = upn ?? (oid ? `the ${isUser ? "user" : "app"} ${oid}` : "an identity that the token does not name");
  const message = `Signed in as ${who}${tid ? `, in the tenant ${tid}` : ""}. The checks below are of this identity's access.`;
  return { finding: { check: "token", status: "ok", message }, caller: { objectId: oid, isUser } };
}
