import { SECOND } from "../util/time.ts";
import type { CheckContext, Finding } from "./finding.ts";

const DEADLINE_MS = 60 * SECOND;
const TURN_ON = "Deploy with SPOTCHECK_WEB=true and DEPLOY_WEB_CLIENT_ID.";

/** The platform's sign-in must turn a stranger away. An answer in the app's own words means that it let one through. */
async function assess(response: Response, url: URL): Promise<Pick<Finding, "status" | "message">> {
  const { status, headers } = response;
  const isFromApp = headers.has("content-security-policy");
  await response.body?.cancel();
  if (url.protocol === "http:" && response.ok) return { status: "ok", message: "It answers on this machine." };
  if (response.ok) {
    const message = "It answers without sign-in. Either it is not the app's address, or the app is switched off.";
    return { status: "failed", message: `${message} ${TURN_ON}` };
  }
  if (isFromApp && [401, 403].includes(status)) {
    return { status: "failed", message: `The platform does not require sign-in, so nobody can enter. ${TURN_ON}` };
  }
  if (status === 401 || (status === 302 && /\/\.auth\/login\/|\/oauth2\//.test(headers.get("location") ?? ""))) {
    return { status: "ok", message: "It requires sign-in. Open it in a browser to try your own role." };
  }
  return { status: "failed", message: `It answered HTTP ${status}, and did not ask for sign-in. ${TURN_ON}` };
}

/** Asks for the served report as someone who is not signed in. */
export async function checkWeb({ settings, progress, report }: CheckContext): Promise<void> {
  if (!settings.webUrl) return;
  progress("Asking for the served report");
  const url = new URL(settings.webUrl);
  const response = await fetch(url, { redirect: "manual", signal: AbortSignal.timeout(DEADLINE_MS) }).catch(() => {});
  const unreached = { status: "failed", message: "It could not be reached. Check SPOTCHECK_WEB_URL." } as const;
  report({ check: "web", subject: url.origin, ...(response ? await assess(response, url) : unreached) });
}
