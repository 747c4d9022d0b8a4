import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const read = (path) => readFileSync(path, "utf8");

/** Lists the files under the folders, at any depth, without installed packages. */
const listFiles = (...folders) =>
  folders.flatMap((folder) =>
    readdirSync(folder, { withFileTypes: true })
      .filter(({ name }) => name !== "node_modules")
      .flatMap((entry) => (entry.isDirectory() ? listFiles(join(folder, entry.name)) : [join(folder, entry.name)])),
  );

const withoutCodeBlocks = (markdown) => markdown.replace(/^ *```[^]*?^ *```/gm, "");

/** Gives the anchors that GitHub makes of a page's headings. It numbers a repeated one from its second use. */
function listAnchors(markdown) {
  const slugs = [...withoutCodeBlocks(markdown).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .replace(/\]\(.*?\)/g, "")
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-")
      .toLowerCase(),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier ? `${slug}-${earlier}` : slug;
  });
}

function listRelativeLinks(markdown) {
  const prose = withoutCodeBlocks(markdown).replace(/`[^`]*`/g, "");
  const links = [...prose.matchAll(/\]\(([^\s)]+)|^\[[^\]]+\]: (\S+)/gm)].map((match) => match[1] ?? match[2]);
  return links.filter((link) => !/^[a-z]+:/.test(link));
}

/** Says whether a link in the file `from` leads to a file and, if it has an anchor, to a heading there. */
function leadsSomewhere(link, from) {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(from), path) : from;
  return existsSync(target) && (anchor === undefined || listAnchors(read(target)).includes(anchor));
}

test("a link to a missing file or heading is noticed", () => {
  const page =
    "[a](#gone), [b\nc](gone.md), [d](docs/reference/traces.md#gone), [e](docs/reference/traces.md#traces), [f](https://a.test)";
  const broken = listRelativeLinks(page).filter((link) => !leadsSomewhere(link, "README.md"));
  expect(broken).toEqual(["#gone", "gone.md", "docs/reference/traces.md#gone"]);
  expect(listAnchors("# A `b_c`, d's\n```\n# no\n```\n## E\n## E")).toEqual(["a-b_c-ds", "e", "e-1"]);
});

test("every relative link in a Markdown file leads to a file and a heading", () => {
  const folders = ["docs", "examples", "bench", "functions", "infra", "src", "test"];
  const pages = [...readdirSync("."), ...listFiles(...folders)].filter((path) => path.endsWith(".md"));
  const links = pages.flatMap((page) => listRelativeLinks(read(page)).map((link) => [link, page]));
  expect(links.length).toBeGreaterThan(0);
  expect(links.filter(([link, page]) => !leadsSomewhere(link, page)).map((pair) => pair.join(" in "))).toEqual([]);
});

test("every page of the manual that the code names exists", () => {
  const mentions = listFiles("src", "functions", "infra", "examples", "bench").flatMap((file) =>
    [...read(file).matchAll(/\bdocs\/[\w/-]+\.md(#[\w-]+)?/g)].map(([link]) => [link, file]),
  );
  expect(mentions.length).toBeGreaterThan(0);
  expect(mentions.filter(([link]) => !leadsSomewhere(link, "README.md")).map((pair) => pair.join(" in "))).toEqual([]);
});
