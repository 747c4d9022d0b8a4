import { stripVTControlCharacters } from "node:util";
import yoctoSpinner from "yocto-spinner";
import { createSpotcheck, type Spotcheck } from "../index.ts";
import type { Environment } from "../util/credential.ts";
import type { Progress } from "../util/log.ts";
import { createProgressFormatter } from "./progress.ts";

/** Everything that a command uses of the process, so that tests can replace it. */
export interface Terminal {
  env: Environment;
  now: () => number;
  /** A line on standard output. */
  print: (text: string) => void;
  /** The start of a line on standard output, which `print` ends. It resolves once the reader has taken it. */
  write: (text: string) => Promise<void>;
  /** A line on standard error. */
  say: (text: string) => void;
  progress: Progress;
  /** Says the message, if there is one, and sets the exit code to 1. The command goes on. */
  fail: (message?: string) => void;
}

/** The library, with its progress, notes and problems going to the terminal. */
export function openSpotcheck({ env, now, progress, print, say }: Terminal, out?: string, json = false): Spotcheck {
  return createSpotcheck({
    env,
    out,
    now,
    onProgress: progress,
    onNote({ agent, message, forecast }) {
      say(agent ? `${agent}: ${message}` : message);
      if (json && forecast) print(JSON.stringify({ agent, forecast }));
    },
    log(_level, { event, message }) {
      if (["problem", "recovered", "scores_unsent", "issues_delayed"].includes(event)) say(message);
    },
  });
}

/** Removes from untrusted text the characters that could move the cursor or reorder the screen. */
export const sanitize = (text: string): string =>
  stripVTControlCharacters(text).replace(/(?!\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, " ");

export function openTerminal(): Omit<Terminal, "fail"> & { close: () => void } {
  const spinner = process.stderr.isTTY ? yoctoSpinner({ handleSignals: false }) : undefined;
  const formatProgress = createProgressFormatter(spinner !== undefined, Date.now);
  const close = (): void => void spinner?.stop();
  const lineTo = (stream: NodeJS.WriteStream) => (text: string) => {
    close();
    stream.write(`${text}\n`);
  };
  const say = (text: string): void => lineTo(process.stderr)(sanitize(text));
  return {
    env: process.env,
    now: Date.now,
    print: lineTo(process.stdout),
    write(text) {
      close();
      return new Promise((resolve) => process.stdout.write(text, () => resolve()));
    },
    say,
    progress(...step) {
      const text = formatProgress(...step);
      if (text === undefined) return;
      if (spinner) spinner.start().text = sanitize(text);
      else say(text);
    },
    close,
  };
}
