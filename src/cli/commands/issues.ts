import type { Command } from "commander";
import type { ChangedIssue, IssuesOptions } from "../../commands/issues.ts";
import { addAgentFlag, addOutFlag, addPeriodFlags, addWhereFlag, type Flags } from "../flags.ts";
import { formatIssues } from "../print-issues.ts";
import { openSpotcheck, sanitize, type Terminal } from "../terminal.ts";

const ISSUES_SHOWN = 15;

type IssueFlags = Flags<IssuesOptions> & { undo?: boolean };

export function addIssuesCommand(program: Command, terminal: Terminal): void {
  const command = addWhereFlag(addPeriodFlags(addAgentFlag(addOutFlag(program.command("issues")))))
    .description("list what each agent gets wrong, and whether it is fixed (default: the last week)")
    .option("--json", "print one line of JSON for each issue instead of a table")
    .configureHelp({ showGlobalOptions: true });
  // The flags belong to `issues` itself, wherever they stand on the line.
  const open = () => {
    const { out, json, ...options } = command.opts<IssueFlags>();
    return { spotcheck: openSpotcheck(terminal, out), json, options };
  };
  const confirm = (what: string, issue: ChangedIssue) =>
    terminal.print(
      open().json ? JSON.stringify(issue) : sanitize(`${issue.agent}: ${issue.id} ${what} "${issue.title}"`),
    );

  async function list(): Promise<void> {
    const { spotcheck, json, options } = open();
    for (const { agent, notes, ...found } of await spotcheck.issues(options)) {
      const lines = json
        ? found.issues.map((issue) => JSON.stringify(issue))
        : [sanitize(agent), ...formatIssues(found, ISSUES_SHOWN)];
      for (const line of lines) terminal.print(line);
      const top = json ? undefined : found.issues.find(({ picks }) => picks > 0);
      if (top)
        terminal.print(
          sanitize(`--json lists each issue's traces. To read one of ${top.id}: spotcheck show ${top.traceIds[0]}`),
        );
      for (const note of notes) terminal.say(`${agent}: ${note}`);
    }
  }

  command.action(list);
  command
    .command("group")
    .description("find the issues of stored runs that were never grouped")
    .action(async () => {
      const { spotcheck, options } = open();
      const { where: _where, ...period } = options;
      const { problems } = await spotcheck.groupIssues(period);
      await list();
      for (const problem of problems) terminal.fail(problem);
    });
  command
    .command("rename <id> <title>")
    .description("give an issue your own title")
    .action(async (id: string, title: string) => {
      const { spotcheck, options } = open();
      confirm("is now", await spotcheck.renameIssue({ ...options, id, title }));
    });
  command
    .command("merge <id> <other>")
    .description("make the other issue part of the first")
    .action(async (id: string, other: string) => {
      const { spotcheck, options } = open();
      confirm(`now includes ${other}:`, await spotcheck.mergeIssues({ ...options, id, other }));
    });
  command
    .command("ignore <id>")
    .description("send no notice of an issue")
    .option("--undo", "follow it again")
    .action(async (id: string, { undo }: IssueFlags) => {
      const { spotcheck, options } = open();
      confirm(undo ? "is followed again:" : "is ignored:", await spotcheck.ignoreIssue({ ...options, id, undo }));
    });
}
