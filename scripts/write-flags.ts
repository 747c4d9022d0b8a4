// Writes docs/reference/flags.md from the command line's own definitions: `npm run schemas`.
import { writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { Command, Option } from "commander";
import { createProgram } from "../src/cli/program.ts";
import type { Terminal } from "../src/cli/terminal.ts";
import { groupBy } from "../src/util/collections.ts";

/** A flag that this many commands define alike is described once. */
const SHARED_BY = 3;

const listCommands = (parent: Command, prefix = ""): { name: string; command: Command }[] =>
  parent.commands.flatMap((command) => {
    const name = prefix + command.name();
    return [{ name, command }, ...listCommands(command, `${name} `)];
  });

function describeFlag({ flags, description, argChoices }: Option): string {
  return `- \`${flags}\`: ${description}${argChoices ? ` (${argChoices.join(", ")})` : ""}`;
}

export function describeFlags(): string {
  const commands = listCommands(createProgram({} as Terminal));
  const uses = groupBy(
    commands.flatMap(({ command }) => command.options),
    describeFlag,
  );
  const isShared = (option: Option): boolean => uses.get(describeFlag(option))!.length >= SHARED_BY;
  const sections = commands.flatMap(({ name, command }) => {
    const shared = command.options.filter(isShared).map(({ long }) => `\`${long}\``);
    const own = command.options.filter((option) => !isShared(option)).map(describeFlag);
    const usage = [name, ...command.registeredArguments.map((one) => one.name().toUpperCase())].join(" ");
    const description = command.description().replace(/^./, (first) => first.toUpperCase());
    return [
      `## ${usage}`,
      `${description}.${shared.length > 0 ? ` Shared flags: ${shared.join(", ")}.` : ""}`,
      own.join("\n"),
    ];
  });
  const shared = [...uses].flatMap(([line, [option]]) => (isShared(option!) ? line : []));
  const head = ["# Commands and flags", "`npm run schemas` writes this page from the commands' definitions."];
  return `${[...head, "## Shared flags", shared.join("\n"), ...sections].filter(Boolean).join("\n\n")}\n`;
}

export const FLAGS_PAGE = new URL("../docs/reference/flags.md", import.meta.url);

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(FLAGS_PAGE, describeFlags());
