// Bundles the function app, the command line and the library into dist/. None of them needs node_modules to run.
import { existsSync } from "node:fs";
import { mkdir, readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import writeFileAtomic from "write-file-atomic";

const root = fileURLToPath(new URL("..", import.meta.url));
const dist = join(root, "dist");
const chunks = join(dist, "chunks");
const STALE_AFTER_MS = 10 * 60_000;

const shared = {
  absWorkingDir: root,
  outdir: dist,
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  write: false,
  logLevel: "warning",
  // CommonJS dependencies expect these three, which an ES module lacks.
  banner: {
    js: 'import { createRequire as __createRequire } from "node:module"; const require = __createRequire(import.meta.url);',
  },
  define: { __filename: "import.meta.filename", __dirname: "import.meta.dirname" },
};

// Writes are atomic, so that a running command or a second build never reads half a file.
async function save(path, text, mode = 0o644) {
  await mkdir(dirname(path), { recursive: true });
  await writeFileAtomic(path, text, { mode, fsync: false });
}

async function buildFunctions() {
  const { outputFiles } = await build({
    ...shared,
    entryPoints: { functions: "functions/index.ts" },
    external: ["@azure/functions-core"], // The Functions worker supplies it.
  });
  for (const file of outputFiles) await save(file.path, file.text);
}

// Split at each dynamic import, so that a command does not even parse the SDKs that it does not use.
async function buildCliAndLibrary() {
  const { outputFiles } = await build({
    ...shared,
    entryPoints: { cli: "src/cli/main.ts", index: "src/index.ts" },
    splitting: true,
    // Less to parse at start-up. Names are kept, and lines stay short, so that a stack trace can still be read.
    minifyWhitespace: true,
    lineLimit: 200,
    chunkNames: "chunks/[name]-[hash]",
  });
  // The entry points are written last, so that the chunks they import are already there.
  await Promise.all(
    outputFiles.filter(({ path }) => dirname(path) === chunks).map(({ path, text }) => save(path, text)),
  );
  const [cli, library] = ["cli.js", "index.js"].map((name) =>
    outputFiles.find(({ path }) => path === join(dist, name)),
  );
  await save(library.path, library.text);
  await save(cli.path, cli.text.replace(/^(#!.*\n)?/, "#!/usr/bin/env node\n"), 0o755);
  await removeStaleChunks();
}

// A recent build's chunks are kept, because a command that is still running may import them.
async function removeStaleChunks() {
  for (const name of existsSync(chunks) ? await readdir(chunks) : []) {
    const written = await stat(join(chunks, name)).catch(() => undefined);
    if (written && Date.now() - written.mtimeMs > STALE_AFTER_MS) await rm(join(chunks, name), { force: true });
  }
}

if (existsSync(join(root, "scripts", "build-page.mjs"))) await (await import("./build-page.mjs")).buildPage();

for (const { status, reason } of await Promise.allSettled([buildFunctions(), buildCliAndLibrary()])) {
  if (status === "fulfilled") continue;
  if (!reason.errors) console.error(reason); // esbuild has printed its own.
  process.exitCode = 1;
}
