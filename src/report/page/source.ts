// Where the page's data comes from: the document itself and, if it is served, the server's routes.
import { useEffect, useState } from "preact/hooks";
import { errorMessage } from "../../util/errors.ts";
import type { Report } from "../model.ts";

export const readEmbedded = (id: string): unknown => JSON.parse(document.getElementById(id)?.textContent ?? "null");

/** Null in the file that `spotcheck review` writes. */
export const report = readEmbedded("report") as Report | null;
export const session = report?.session;

export type Query = Record<string, string | number | string[] | undefined>;

/** The address is relative, so the app works under any path. */
function locate(agent: string, path: string, query: Query = {}): string {
  const pairs = Object.entries(query).flatMap(([name, values = []]) => [values].flat().map((one) => [name, `${one}`]));
  return `api/agents/${encodeURIComponent(agent)}/${path}?${new URLSearchParams(pairs).toString()}`;
}

async function request<T>(url: string, init?: RequestInit): Promise<T> {
  // An expired sign-in is answered by a redirect to another site, which the page's policy refuses to follow.
  const response = await fetch(url, init).catch(() => {
    throw new Error("The server did not answer. It may have stopped, or your sign-in has expired: reload the page.");
  });
  const body = (await response.json().catch(() => undefined)) as (T & { error?: string }) | undefined;
  if (!response.ok || !body) throw new Error(body?.error ?? `The server answered with status ${response.status}.`);
  return body;
}

/** Answers are kept, so that Back draws the page at once and at its old height. */
const answers = new Map<string, unknown>();

export async function post<T>(agent: string, path: string, body: unknown): Promise<T> {
  const init = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const answer = await request<T>(locate(agent, path), init);
  answers.clear();
  dispatchEvent(new Event("stored"));
  return answer;
}

export interface Loaded<T> {
  /** While an answer is awaited, this is still the one before it. */
  data?: T | undefined;
  error?: string | undefined;
  isLoading: boolean;
}

/** Each letter that is typed changes the query, so a request waits this long for the next one. */
const TYPING_MS = 150;

/** Gets a route's answer, and again after each change that is stored. Without a server or a path it asks nothing. */
export function useServer<T>(agent: string, path: string | false, query: Query = {}): Loaded<T> {
  const url = session && path !== false ? locate(agent, path, query) : undefined;
  const [last, setLast] = useState<{ url?: string; data?: T; error?: string }>({});
  useEffect(() => {
    if (url === undefined) return undefined;
    let latest = 0;
    async function load(from: string): Promise<void> {
      const own = ++latest;
      try {
        const data = (answers.get(from) as T | undefined) ?? (await request<T>(from));
        if (own !== latest) return;
        answers.set(from, data);
        setLast({ url: from, data });
      } catch (error) {
        if (own === latest) setLast({ url: from, error: errorMessage(error) });
      }
    }
    const reload = () => void load(url);
    const timer = setTimeout(reload, query.q ? TYPING_MS : 0);
    addEventListener("stored", reload);
    return () => {
      latest++;
      clearTimeout(timer);
      removeEventListener("stored", reload);
    };
  }, [url]);
  if (url === undefined) return { isLoading: false };
  if (answers.has(url)) return { data: answers.get(url) as T, isLoading: false };
  return last.url === url ? { ...last, isLoading: false } : { data: last.data, isLoading: true };
}

/** Runs one change at a time, and keeps the message of one that failed. `run` resolves to whether it succeeded. */
export function useChange() {
  const [state] = useState({ isBusy: false });
  const [error, setError] = useState<string>();
  async function run(change: () => Promise<unknown>): Promise<boolean> {
    if (state.isBusy) return false;
    state.isBusy = true;
    setError(undefined);
    try {
      await change();
      return true;
    } catch (cause) {
      setError(errorMessage(cause));
      return false;
    } finally {
      state.isBusy = false;
    }
  }
  return { run, error };
}
