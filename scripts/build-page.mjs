// Bundles the browser code into a module of strings, so that making a page reads no file.
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import writeFileAtomic from "write-file-atomic";

const inReport = (path) => fileURLToPath(new URL(`../src/report/${path}`, import.meta.url));

const CREDITS =
  "/*! Includes Observable Plot (ISC, Observable, Inc.), D3 (ISC, Mike Bostock) and Preact (MIT, Jason Miller). */";

async function bundled(entry) {
  const { outputFiles } = await build({
    entryPoints: [inReport(entry)],
    bundle: true,
    minify: true,
    write: false,
    format: "iife",
    target: "es2022",
    banner: { js: CREDITS },
  });
  return outputFiles[0].text;
}

export async function buildPage() {
  const parts = {
    script: await bundled("page/main.tsx"),
    style: await bundled("page/style.css"),
  };
  const text = Object.entries(parts)
    .map(([name, part]) => `export const ${name} = ${JSON.stringify(part)};\n`)
    .join("");
  const target = inReport("page-bundle.js");
  // Left alone when it is current, or vitest's watch mode would start over.
  if (text !== (await readFile(target, "utf8").catch(() => ""))) await writeFileAtomic(target, text);
}

// The name that vitest's global set-up looks for.
export { buildPage as setup };

if (process.argv[1] === fileURLToPath(import.meta.url)) await buildPage();
