// Installs the locked dependencies if any is absent or stale. It runs on a fresh clone, so it imports only Node's own modules.
import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));

function readJson(...path) {
  const file = join(root, ...path);
  return existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : undefined;
}

function isUpToDate() {
  // npm writes this list last, so an install that was cut short has none.
  const installed = readJson("node_modules", ".package-lock.json")?.packages;
  if (!installed) return false;
  return Object.entries(readJson("package-lock.json").packages).every(([path, locked]) => {
    if (path === "") return true;
    // Optional packages are mostly binaries for other platforms.
    if (!installed[path]) return locked.optional === true;
    return installed[path].version === locked.version && existsSync(join(root, path));
  });
}

if (Number.parseInt(process.versions.node) < 20) {
  console.error(`Spotcheck needs Node 20 or later; this is ${process.version}.`);
  process.exit(2);
}

if (!isUpToDate()) {
  console.error("Installing dependencies. This takes about a minute, once.");
  // `npm ci` would first empty node_modules; `npm install` repairs it in place, from the same lock file.
  const verb = existsSync(join(root, "node_modules")) ? "install --no-save" : "ci";
  // An outer `npm install --global` passes its flags down in the environment.
  const flags = "--include=dev --ignore-scripts --no-global --prefix=. --loglevel=error";
  // On Windows npm is a batch file, which only a shell can run.
  const { status } = spawnSync(`npm ${verb} ${flags}`, {
    cwd: root,
    shell: true,
    stdio: ["ignore", process.stderr, process.stderr],
  });
  process.exitCode = status ?? 1;
}
