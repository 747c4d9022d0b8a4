// Tells which slices a subject is in, and whether it is in the one that `--where` asks for.
import { type Dimensions, NO_VALUE } from "../model/dimensions.ts";
import { ISSUE } from "../model/issues.ts";
import { getOwn } from "../util/collections.ts";

/** The allowed values by dimension. A subject must have one of them for every dimension. */
export type Where = ReadonlyMap<string, readonly string[]> & {
  /** The hash as which each value is stored if `redact` took it for personal data. */
  hashes?: ReadonlyMap<string, string>;
};

/** An item or an interaction. Items of the first release have a version and no dimensions. */
export interface Sliced {
  version?: string;
  dimensions?: Dimensions;
  issues?: string[];
}

export function listValues({ version, dimensions, issues }: Sliced, name: string): string[] {
  const value = getOwn(dimensions, name) ?? (name === ISSUE ? issues : name === "version" && version);
  return Array.isArray(value) && value.length > 0 ? value : [(typeof value === "string" && value) || NO_VALUE];
}

export const matchesWhere = (subject: Sliced, where: Where | undefined): boolean =>
  !where ||
  [...where].every(([name, allowed]) =>
    listValues(subject, name).some((value) => allowed.some((one) => value === one || value === where.hashes?.get(one))),
  );

export const describeWhere = (where: Where): string =>
  [...where].map(([name, values]) => `${name}=${values.join(" or ")}`).join(" and ");
