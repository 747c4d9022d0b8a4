import { stripVTControlCharacters } from "node:util";
import yoctoSpinner from "yocto-spinner";
import type { Environment } from "../util/credential.ts";
import type { Progress } from "../util/log.ts";
import { SECOND } from "../util/time.ts";

/** All that a command may touch of the process around it. */
export interface Terminal {
  env: Environment;
  now: () => number;
  /** A line on standard output. */
  print: (text: string) => void;
  /** A line on standard error. */
  say: (text: string) => void;
  progress: Progress;
  /** The command goes on, and ends with exit code 1. */
  fail: () => void;
}

/** Text from a trace or a judge, without what could move the cursor or reorder the screen. */
export const plainText = (text: string): string =>
  stripVTControlCharacters(text).replace(/(?!\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, " ");

const LOGGED_PROGRESS_EVERY_MS = 5 * SECOND;

export function processTerminal(): Omit<Terminal, "fail"> & { close: () => void } {
  const spinner = process.stderr.isTTY ? yoctoSpinner({ handleSignals: false }) : undefined;
  let loggedAt = Date.now();
  const close = (): void => void spinner?.stop();
  const lineTo = (stream: NodeJS.WriteStream) => (text: string) => {
    close();
    stream.write(`${text}\n`);
  };
  const say = (text: string): void => lineTo(process.stderr)(plainText(text));
  return {
    env: process.env,
    now: Date.now,
    print: lineTo(process.stdout),
    say,
    progress(step, done, total) {
      if (!spinner && Date.now() - loggedAt < LOGGED_PROGRESS_EVERY_MS) return;
      loggedAt = Date.now();
      const count = [done, total].flatMap((n) => n?.toLocaleString("en") ?? []).join(" of ");
      const text = plainText(count ? `${step}: ${count}` : step);
      if (spinner) spinner.start().text = text;
      else say(text);
    },
    close,
  };
}
