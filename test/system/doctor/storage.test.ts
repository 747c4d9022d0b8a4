import { execFile } from "node:child_process";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { statusKey } from "../../../src/results/repository.ts";
import { blobStores } from "../../../src/storage/azure.ts";
import { doctor, serveTokens, signInAsApp } from "../../doctor/support.ts";
import { loopbackCertificate } from "../../stand-ins/certificate.ts";
import { startLogsApi } from "../../stand-ins/logs-api.ts";
import { serve } from "../../stand-ins/loopback.ts";
import { freshAccount } from "../../support/accounts.ts";

const CLI = fileURLToPath(new URL("../../../dist/cli.js", import.meta.url));

signInAsApp();

/** Azurite checks no roles. This account is empty, and refuses all but what `allows` lets through. */
async function accountThat(allows) {
  const account = await serve(
    (request, response) => {
      const [status, code] = allows(request) ? [404, "ContainerNotFound"] : [403, "AuthorizationPermissionMismatch"];
      response.writeHead(status, { "x-ms-error-code": code }).end();
    },
    await loopbackCertificate(),
  );
  onTestFinished(() => account.close());
  return `${account.url}/account`;
}

test("storage that works passes, and is left empty", async () => {
  const connectionString = await freshAccount();
  const report = await doctor({ AzureWebJobsStorage: connectionString, AGENT_ID: "support" });
  expect(["storage", "queues", "last_tick"].map((check) => report.find(check).status)).toEqual(["ok", "ok", "skipped"]);
  for (const store of Object.values(blobStores({ connectionString }))) expect(await store.list("")).toEqual([]);
});

test("a problem that only the deployed job has is read from its status", async () => {
  const connectionString = await freshAccount();
  const status = { format: 1, agent: "support", checkedAt: "2026-01-01T00:00:00.000Z", problem: "No role." };
  await blobStores({ connectionString }).results.write(statusKey("support"), JSON.stringify(status));
  const report = await doctor({ SPOTCHECK_STORAGE: connectionString, AGENT_ID: "support" });
  expect(report.find("last_tick")).toMatchObject({ status: "failed", message: expect.stringContaining("No role.") });
});

test("a wrong or mangled connection string fails without showing its key", async () => {
  const wrongKey = (await freshAccount()).replace(/AccountKey=[^;]+/, "AccountKey=c2VjcmV0");
  for (const AzureWebJobsStorage of [wrongKey, "AccountName=a;AccountKey=c2VjcmV0"]) {
    const report = await doctor({ AzureWebJobsStorage });
    expect(report.failed).toEqual(expect.arrayContaining(["storage", "queues"]));
    expect(report.stdout).not.toMatch(/c2VjcmV0|Storage Blob Data/);
  }
});

test("an identity without roles on the account is given a command for each", async () => {
  const report = await doctor({ AzureWebJobsStorage__blobServiceUri: await accountThat(() => false) });
  expect(report.find("storage").commands).toEqual([expect.stringContaining("'Storage Blob Data Contributor'")]);
  expect(report.find("queues").commands).toEqual([expect.stringContaining("'Storage Queue Data Contributor'")]);
});

test("being able only to read results fails an app, and only warns a person", async () => {
  const SPOTCHECK_STORAGE = await accountThat(({ method }) => method === "GET");
  expect((await doctor({ SPOTCHECK_STORAGE })).find("storage").status).toBe("failed");

  // Another caller takes another process.
  const [tokens, logs] = await Promise.all([
    serveTokens({ oid: "person-id", scp: "user_impersonation" }),
    startLogsApi(),
  ]);
  onTestFinished(() => Promise.all([tokens.close(), logs.close()]));
  const env = { ...process.env, ...logs.env, SPOTCHECK_STORAGE, IDENTITY_ENDPOINT: tokens.url };
  const { stdout } = await promisify(execFile)(process.execPath, [CLI, "doctor"], { cwd: tmpdir(), env }).catch(
    (error) => error,
  );
  expect(stdout).toMatch(/warning +storage: You can read results but not write.*\n.*person-id.*User/);
});
