// How a search matches, which is the same on the server and in the stored page.

/** Takes away case and accents. */
export const foldText = (text: string): string =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

/** Gives a test of whether every word of the search is in one of some folded texts. */
export function createMatcher(search = ""): (...texts: string[]) => boolean {
  const words = foldText(search).split(/\s+/).filter(Boolean);
  return (...texts) => words.every((word) => texts.some((text) => text.includes(word)));
}
