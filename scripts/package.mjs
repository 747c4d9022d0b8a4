// Lays out what is deployed, as app/ for azd and as app.zip for az, in build/ or the folder given.
import { existsSync } from "node:fs";
import { mkdir, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join, posix, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { zipSync } from "fflate";
import { tsImport } from "tsx/esm/api";

const root = fileURLToPath(new URL("..", import.meta.url));
const out = resolve(process.argv[2] ?? join(root, "build"));
const UNIX_FILE = { os: 3, attrs: 0o100644 * 2 ** 16 }; // Readable on Linux, wherever it was zipped.

const { name, version, type, main } = JSON.parse(await readFile(join(root, "package.json"), "utf8"));
const files = {
  "package.json": Buffer.from(`${JSON.stringify({ name, version, type, main }, null, 2)}\n`),
  "host.json": await readFile(join(root, "host.json")),
  [main]: await readFile(join(root, main)),
};

// The user's check modules go along unchanged, so that they have the same paths and series as on the command line.
const checks = resolve("checks");
for (const name of existsSync(checks) ? await readdir(checks, { recursive: true }) : []) {
  const path = join(checks, name);
  if ((await stat(path)).isFile()) files[`checks/${name.replaceAll("\\", "/")}`] = await readFile(path);
}

function refuse(message) {
  console.error(message);
  process.exit(2);
}

// azd passes its settings to this script. A mistake in the file, or a module left behind, would stop the deployed functions.
const settings = Object.fromEntries(["SPOTCHECK_AGENTS", "SPOTCHECK_DEFAULTS"].map((key) => [key, process.env[key]]));
const { loadSettingsFile } = await tsImport("../src/config/settings-file.ts", import.meta.url);
const file = await Promise.resolve(process.env.SPOTCHECK_CONFIG)
  .then(loadSettingsFile)
  .catch((error) => refuse(error.message));
if (file) {
  settings[file.path] = JSON.stringify([file.defaults, ...file.agents].map((keys) => keys.checks));
  files["spotcheck.yaml"] = await readFile(file.path);
  for (const path of file.rubricFiles.map((one) => posix.normalize(one))) {
    if (/^(\.\.\/|\/|\w:)/.test(path))
      refuse(`The rubric ${path} would not be deployed. Put it beside or below ${file.path}.`);
    files[path] = await readFile(join(dirname(file.path), path));
  }
}
for (const [setting, json = ""] of Object.entries(settings)) {
  for (const [, path] of json.matchAll(/"module"\s*:\s*"([^"]+)"/g)) {
    if (Object.hasOwn(files, posix.normalize(path))) continue;
    refuse(`${setting} names the module ${path}, which would not be deployed. Put it in the folder checks/.`);
  }
}

await rm(join(out, "app"), { recursive: true, force: true });
for (const [path, bytes] of Object.entries(files)) {
  await mkdir(dirname(join(out, "app", path)), { recursive: true });
  await writeFile(join(out, "app", path), bytes);
}
await writeFile(join(out, "app.zip"), zipSync(files, UNIX_FILE));
console.log(`Wrote ${join(out, "app")} and ${join(out, "app.zip")}`);
