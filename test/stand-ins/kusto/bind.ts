import { listElements, listItems, getKind, KustoError, language, readParameters } from "./syntax.ts";

const MISSING_FUZZY_TABLE = "KS205";
const MAX_PLANS = 100;
const VALUE_TOKENS = new Set(["StringLiteralToken", "DateTimeLiteralToken", "LongLiteralToken"]);

const databases = new Map();
function getDatabase(schemas) {
  const key = JSON.stringify(schemas);
  if (!databases.has(key)) {
    const { Symbols, GlobalState } = language();
    const symbols = schemas.map(([name, schema]) => Symbols.TableSymbol.From(schema).WithName(name));
    databases.set(key, GlobalState.Default.WithDatabase(new Symbols.DatabaseSymbol.ctor("logs", symbols)));
  }
  return databases.get(key);
}

/**
 * The engine drops an operand of a fuzzy union if its table is missing. Left in, it would stop the binder from finding
 * bad columns. We replace it and its comma with spaces, so that every other token keeps its position.
 */
function withoutLegAt(query, root, position) {
  const isFuzzy = (node) => getKind(node) === "UnionOperator" && readParameters(node, ["isfuzzy"]).isfuzzy === "true";
  let union = root.GetTokenAt(position).Parent;
  while (!isFuzzy(union)) union = union.Parent;
  const legs = listElements(union.Expressions);
  if (legs.length === 1) throw new KustoError("No leg of the fuzzy union names a known table");
  const at = legs.findIndex((leg) => position < leg.End);
  const [start, end] = at === 0 ? [legs[0].TextStart, legs[1].TextStart] : [legs[at - 1].End, legs[at].End];
  return query.slice(0, start) + " ".repeat(end - start) + query.slice(end);
}

function parseStatements(query, database) {
  const code = language().KustoCode.ParseAndAnalyze(query, database);
  const diagnostics = listItems(code.GetDiagnostics());
  const missing = diagnostics.find((one) => one.Code === MISSING_FUZZY_TABLE);
  if (missing) return parseStatements(withoutLegAt(query, code.Syntax, missing.Start), database);
  if (diagnostics.length > 0) throw new KustoError(diagnostics.map((one) => `${one.Code}: ${one.Message}`).join(" "));
  return listElements(code.Syntax.Statements);
}

/** `isValue` marks a well-formed literal that names no column. */
function tokenize(query) {
  let end = 0;
  return language()
    .Parsing.TokenParser.ParseTokens(query)
    .map((token, i, all) => {
      end += token.Length;
      const isName = (all[i - 1]?.Text === "[" && all[i + 1]?.Text === "]") || all[i - 2]?.Text === "column_ifexists";
      const isSound = listItems(token.Diagnostics).length === 0;
      const isValue = VALUE_TOKENS.has(getKind(token)) && !isName && isSound;
      return { start: end - token.Text.length, text: token.Text, kind: token.Kind, isValue };
    });
}

const plans = new Map();

/**
 * Checks every name and type in a query, and returns its statements and the text of each literal. Binding takes a fifth
 * of a second, so queries that differ only in their values share one tree.
 */
export function bind(query, tables) {
  const schemas = Object.entries(tables).map(([name, table]) => [name, table.schema]);
  const tokens = tokenize(query);
  const key = JSON.stringify([schemas, tokens.map(({ isValue, kind, text }) => (isValue ? kind : text))]);
  const plan = plans.get(key) ?? {
    statements: parseStatements(query, getDatabase(schemas)),
    tokenAt: new Map(tokens.map(({ start }, i) => [start, i])),
  };
  if (plans.size === MAX_PLANS) plans.clear();
  plans.set(key, plan);
  return { statements: plan.statements, literalOf: (node) => tokens[plan.tokenAt.get(node.TextStart)].text };
}
