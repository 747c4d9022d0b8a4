import type { TokenCredential } from "@azure/identity";
import { errorMessage, ServiceError } from "./errors.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

async function buildCredential(env: Environment): Promise<TokenCredential> {
  const { DefaultAzureCredential, ManagedIdentityCredential } = await import("@azure/identity");
  if (env.AZURE_TOKEN_CREDENTIALS?.trim().toLowerCase() !== "managedidentitycredential") {
    return new DefaultAzureCredential();
  }
  // Without both, the SDK would fall back to the instance metadata address, which Functions does not offer.
  if (!env.IDENTITY_ENDPOINT || !env.IDENTITY_HEADER) {
    throw new Error(
      "AZURE_TOKEN_CREDENTIALS is ManagedIdentityCredential, so IDENTITY_ENDPOINT and IDENTITY_HEADER must be set. " +
        "Azure sets them once the app has a managed identity",
    );
  }
  return new ManagedIdentityCredential(env.AZURE_CLIENT_ID ? { clientId: env.AZURE_CLIENT_ID } : {});
}

/** Builds the real credential only when a call needs a token, so that runs on files and folders need no sign-in. */
export function lazyCredential(env: Environment): TokenCredential {
  let credential: Promise<TokenCredential> | undefined;
  return {
    async getToken(scopes, options) {
      try {
        credential ??= buildCredential(env);
        return await (await credential).getToken(scopes, options);
      } catch (error) {
        throw new ServiceError("setup", `Could not get a token for ${String(scopes)}: ${errorMessage(error)}`, {
          cause: error,
        });
      }
    },
  };
}
