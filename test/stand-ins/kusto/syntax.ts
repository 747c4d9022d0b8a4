// Microsoft's Kusto language service: it parses and binds, but has no engine.
import { createRequire } from "node:module";

/** The service would refuse this query. */
export class KustoError extends Error {}

/** The query may be valid, but this evaluator does not support it. */
export const unknown = (what) => new Error(`The Kusto stand-in does not know ${what}`);

/** The language service is loaded at the first query, because it takes a second and 200 MB. */
export function language() {
  if (!globalThis.Kusto) {
    const require = createRequire(import.meta.url);
    require("@kusto/language-service-next/bridge.min.js");
    require("@kusto/language-service-next/Kusto.Language.Bridge.min.js");
  }
  return globalThis.Kusto.Language;
}

const kindNames = new Map();
export function getKind(node) {
  if (!kindNames.has(node.Kind)) {
    kindNames.set(node.Kind, globalThis.System.Enum.getName(language().Syntax.SyntaxKind, node.Kind));
  }
  return kindNames.get(node.Kind);
}

export const listItems = (list) => Array.from({ length: list.Count }, (_, i) => list.getItem(i));
export const listElements = (separatedList) => listItems(separatedList).map((item) => item.Element$1);
export const getType = (node) => node.ResultType.Name;
export const getColumns = (node) =>
  listItems(node.ResultType.Columns).map((column) => ({ name: column.Name, type: column.Type.Name }));

/** An operator's `name=value` parameters, as text. */
export function readParameters(node, known) {
  const entries = listItems(node.Parameters).map((one) => [one.Name.SimpleName, one.Expression.toString().trim()]);
  for (const [name] of entries) if (!known.includes(name)) throw unknown(`the parameter ${name}`);
  return Object.fromEntries(entries);
}
