/** An argument: text, or what another command prints with text after it. */
export type Word = string | { outputOf: Word[]; followedBy?: string };

/** Text as one word of a POSIX shell, in the plainest quotes that keep it whole. */
export function shellQuoted(text: string): string {
  if (/^[\w/.:=,@-]+$/.test(text)) return text;
  if (text.includes("'") && !/["$`\\!]/.test(text)) return `"${text}"`;
  return `'${text.replaceAll("'", String.raw`'\''`)}'`;
}

function written(word: Word): string {
  if (typeof word === "string") return shellQuoted(word);
  return `"$(${commandLine(word.outputOf)})"${word.followedBy ? shellQuoted(word.followedBy) : ""}`;
}

export const commandLine = (words: Word[]): string => words.map(written).join(" ");
