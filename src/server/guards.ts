// Decides who is calling, and refuses those who may not. Every request passes one of these before any route sees it.
import { userInfo } from "node:os";
import { HTTPException } from "hono/http-exception";
import * as z from "zod";
import type { Session } from "../report/model.ts";
import { parseJson } from "../traces/span.ts";
import type { Environment } from "../util/credential.ts";

export type Guard = (request: Request) => Session;

/** The app roles of the Entra registration. Whoever may label may also read. */
export const ROLES = { read: "Spotcheck.Read", label: "Spotcheck.Label" };

export const refuse = (status: 401 | 403 | 404 | 413 | 415, message: string): HTTPException =>
  new HTTPException(status, { message });

/** Another site may link to the page, but its scripts and forms get nothing. A program sends neither header. */
function checkOrigin({ headers, method }: Request, own: string[]): void {
  const origin = headers.get("origin");
  const isLink = method === "GET" && headers.get("sec-fetch-dest") === "document";
  const isForeign =
    origin === null ? headers.get("sec-fetch-site")?.endsWith("-site") && !isLink : !own.includes(origin);
  if (isForeign) throw refuse(403, "Requests from another site are refused.");
}

const LOOPBACK = /^(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/i;

/** A site can point its own name at 127.0.0.1, and only the `Host` header then tells its requests from ours. */
export const guardLoopback: Guard = (request) => {
  const host = request.headers.get("host") ?? "";
  if (!LOOPBACK.test(host)) throw refuse(403, "This server answers only as localhost or 127.0.0.1.");
  checkOrigin(request, [`http://${host}`]);
  return { user: readUserName(), canLabel: true };
};

/** A container may run as a user id that has no account, and so no name. */
function readUserName(): string {
  try {
    return userInfo().username;
  } catch {
    return "local";
  }
}

const principalSchema = z.object({
  auth_typ: z.literal("aad"),
  name_typ: z.string().optional(),
  role_typ: z.string().optional(),
  claims: z.array(z.object({ typ: z.string(), val: z.string() })),
});

const OBJECT_ID = "http://schemas.microsoft.com/identity/claims/objectidentifier";

/** The platform removes a caller's own principal header only while its sign-in is on. Otherwise anyone could write one. */
export const guardSignIn =
  (env: Environment): Guard =>
  (request) => {
    if (env.WEBSITE_AUTH_ENABLED?.toLowerCase() !== "true") {
      throw refuse(403, "The function app's sign-in is off, so every request is refused. Turn on its authentication.");
    }
    const header = Buffer.from(request.headers.get("x-ms-client-principal") ?? "", "base64").toString();
    const principal = principalSchema.safeParse(parseJson(header)).data;
    const readClaims = (...types: (string | undefined)[]) =>
      types.flatMap((type) => principal?.claims.flatMap(({ typ, val }) => (typ === type ? val : [])) ?? []);
    const [user] = readClaims("preferred_username", principal?.name_typ, OBJECT_ID, "oid");
    if (!user) throw refuse(401, "Sign in with Microsoft Entra ID first.");
    const roles = readClaims("roles", principal?.role_typ);
    const canLabel = roles.includes(ROLES.label);
    if (!canLabel && !roles.includes(ROLES.read)) {
      throw refuse(403, `You need the app role ${ROLES.read} or ${ROLES.label}. Ask whoever deployed Spotcheck.`);
    }
    // TLS ends before the worker, so the request's own scheme may be http.
    const addresses = [`https://${new URL(request.url).host}`, env.SPOTCHECK_WEB_URL ?? ""];
    checkOrigin(
      request,
      addresses.flatMap((address) => (URL.canParse(address) ? new URL(address).origin : [])),
    );
    return { user, canLabel };
  };
