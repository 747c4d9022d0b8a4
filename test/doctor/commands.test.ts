import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { grantOnFoundry, grantOnStorage, grantOnTraces, grantProject, quoteForShell } from "../../src/doctor/az.ts";

const ENDPOINT = "https://shop.services.ai.azure.com/api/projects/main";
const RESOURCE = "/subscriptions/s/resourceGroups/shop (old)/providers/Microsoft.Insights/components/it's $HOME";
const PERSON = { objectId: "me", isUser: true };

/** What a real shell hands to `az`, with each call's arguments in brackets. */
const asRun = (line) => execFileSync("sh", ["-c", `az() { printf '[%s]' "$@"; }; ${line}`], { encoding: "utf8" });

describe.skipIf(process.platform === "win32")("in a shell", () => {
  test("any text stays one argument, unchanged", () => {
    const unit = fc.constantFrom(..." '\"$`\\!;&|<>()[]{}*?~#=\n%aé-".split(""));
    const words = fc.sample(fc.string({ unit }), { seed: 1, numRuns: 1000 });
    expect(asRun(["az", ...words].map(quoteForShell).join(" "))).toBe(words.map((word) => `[${word}]`).join(""));
  });

  test("a grant names the caller, the role and the resource", () => {
    expect(asRun(grantOnTraces(PERSON, "A Role", RESOURCE.slice(1)))).toBe(
      `[role][assignment][create][--assignee-object-id][me][--assignee-principal-type][User][--role][A Role][--scope][${RESOURCE}]`,
    );
  });

  test("an unknown caller, and the accounts behind endpoints, are looked up", () => {
    expect(asRun(grantOnFoundry(undefined, ENDPOINT))).toContain("[[ad][signed-in-user][show][--query][id][-o][tsv]]");
    expect(asRun(grantOnFoundry(PERSON, ENDPOINT))).toContain("[[?properties.customSubDomainName=='shop'].id]");
    expect(asRun(grantOnStorage(PERSON, "A Role", "https://kept.blob.core.windows.net"))).toContain("[--name][kept]");
  });

  test("the project's identity is found under its account, and granted the role twice", () => {
    const [onResource, onWorkspace] = grantProject(ENDPOINT, "A Role", RESOURCE).map(asRun);
    expect(onResource).toContain("[-o][tsv]/projects/main][--query][identity.principalId]");
    expect(onResource).toContain(`[--scope][${RESOURCE}]`);
    expect(onWorkspace).toContain(
      `[--scope][[resource][show][--ids][${RESOURCE}][--query][properties.WorkspaceResourceId]`,
    );
  });
});
