import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Bounded } from "../model.ts";
import { ago, moment, percentWithin, range } from "./format.ts";
import { report } from "./source.ts";

export type Tone = "good" | "warn" | "bad" | "plain";

export const Badge = ({ tone, children }: { tone: Tone; children: ComponentChildren }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

export const Ago = ({ at }: { at: number }) => (
  <time dateTime={new Date(at).toISOString()} title={moment(at)}>
    {ago(at)}
  </time>
);

export const Section = (props: {
  id?: string;
  title: string;
  lead?: ComponentChildren;
  children: ComponentChildren;
}) => (
  <section>
    <h2 id={props.id} tabIndex={-1}>
      {props.title}
    </h2>
    {props.lead && <p class="lead">{props.lead}</p>}
    {props.children}
  </section>
);

export function focusOn(selector: string): boolean {
  const element = document.querySelector<HTMLElement>(selector);
  element?.focus({ preventScroll: true });
  element?.scrollIntoView();
  return element !== null;
}

/** Says why something that was asked for is not there. */
export const Problem = ({ children }: { children: ComponentChildren }) =>
  children ? (
    <p class="notice" role="alert">
      {children}
    </p>
  ) : null;

const width = (share: number): string => `${100 * Math.min(1, share)}%`;

export const Bar = ({ share, tone = "plain" }: { share: number; tone?: Tone }) => (
  <span class="bar" aria-hidden="true">
    {share > 0 && <span class={tone} style={{ width: width(share) }} />}
  </span>
);

/** The interval on a scale from 0 to 100%, so that the uncertainty shows at a glance. */
export const IntervalBar = ({ rate }: { rate: Bounded }) => (
  <span class="interval" aria-hidden="true">
    <span style={{ left: width(rate.low), width: width(rate.high - rate.low) }} />
    <i style={{ left: width(rate.estimate) }} />
  </span>
);

export const RateText = ({ rate }: { rate: Bounded }) => (
  <span class="rate">
    <b>{percentWithin(rate.estimate, rate.low, rate.high)}</b> <span class="muted">{range(rate.low, rate.high)}</span>
  </span>
);

/** Text to paste elsewhere. Where the browser refuses the clipboard, the text is selected instead. */
export function Copyable({ text, what }: { text: string; what: string }) {
  const [state, setState] = useState("Copy");
  async function copy(button: HTMLElement): Promise<void> {
    getSelection()?.selectAllChildren(button.previousElementSibling!);
    try {
      await navigator.clipboard.writeText(text);
      setState("Copied");
    } catch {
      setState("Selected");
    }
  }
  return (
    <span class="copyable">
      <code>{text}</code>
      <button
        type="button"
        aria-live="polite"
        onClick={(event) => void copy(event.currentTarget)}
        onBlur={() => setState("Copy")}
      >
        {state}
        <span class="unseen"> {what}</span>
      </button>
    </span>
  );
}

/** Quotes a name for a POSIX shell, since it may come from a trace. */
const quote = (word: string): string => (/^[\w/][\w./:=-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`);

/** A command that reads the same results as the page. A flag with a list is repeated, and one with no value left out. */
export function Command({
  name,
  flags = {},
}: {
  name: string;
  flags?: Record<string, string | string[] | true | undefined>;
}) {
  const all: typeof flags = { ...flags, out: report?.folder };
  const words = Object.entries(all).flatMap(([flag, values = []]) =>
    values === true ? `--${flag}` : [values].flat().map((value) => `--${flag} ${quote(value)}`),
  );
  return <Copyable what="the command" text={["spotcheck", ...name.split(" ").map(quote), ...words].join(" ")} />;
}

/** The first of a long list, and the button that shows the rest. */
export function useFirstFew<T>(all: T[], few: number) {
  const [expanded, setExpanded] = useState(false);
  const more = all.length > few && (
    <button type="button" class="more" onClick={() => setExpanded(!expanded)}>
      {expanded ? "Show fewer" : `Show all ${all.length}`}
    </button>
  );
  return { shown: expanded ? all : all.slice(0, few), more };
}

/** On a phone each row becomes a block, and its cells take their labels from `head`. */
export const Table = ({ head, rows }: { head: string[]; rows: ComponentChildren[][] }) => (
  <table class="table">
    <thead>
      <tr>
        {head.map((name) => (
          <th scope="col">{name}</th>
        ))}
      </tr>
    </thead>
    <tbody>
      {rows.map(([first, ...cells]) => (
        <tr>
          <th scope="row">{first}</th>
          {cells.map((cell, index) => (
            <td data-label={head[index + 1]}>{cell}</td>
          ))}
        </tr>
      ))}
    </tbody>
  </table>
);

/** Marks a figure that does not follow the filters, with what it is of. */
export const Scope = ({ of }: { of: (string | false | undefined)[] }) =>
  of.some(Boolean) ? <span class="scope">{of.filter(Boolean).join(", ")}</span> : null;
