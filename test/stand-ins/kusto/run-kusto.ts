import { bind } from "./bind.ts";
import { compileScalar } from "./scalars.ts";
import { getColumns, getKind, unknown } from "./syntax.ts";
import { evaluateTable } from "./tabular.ts";
import { emptyValue } from "./values.ts";

export { KustoError } from "./syntax.ts";
export { INGESTED_AT } from "./values.ts";

function declare(statement, scope) {
  if (getKind(statement) !== "LetStatement") throw unknown(`${getKind(statement)} before the last statement`);
  const { Name, Expression } = statement;
  if (Expression.ResultType.IsTabular) {
    // As the engine may, this runs a `let` again for each use, unless it is materialised.
    const isMaterialized = getKind(Expression) === "MaterializeExpression";
    const rows = isMaterialized && evaluateTable(Expression.Expression, scope);
    scope.tables.set(Name.SimpleName, () => rows || evaluateTable(Expression, scope));
  } else {
    scope.scalars.set(Name.SimpleName, compileScalar(Expression, scope)({}));
  }
}

/**
 * Runs a query over `{ name: { schema: "(a:string, ...)", rows: [{ a }] } }` and gives `{ columns, rows }`, rows as objects,
 * and in `scans` how often each table was read.
 * Datetimes are Unix milliseconds, dynamic cells are parsed, and a cell that a row leaves out is empty.
 */
export function runKusto(query, tables, { now = Date.now() } = {}) {
  const { statements, literalOf } = bind(query, tables);
  const last = statements.at(-1);
  const scans = {};
  const scan = (name) => () => ((scans[name] = (scans[name] ?? 0) + 1), tables[name].rows);
  const sources = new Map(Object.keys(tables).map((name) => [name, scan(name)]));
  const scope = { now, literalOf, tables: sources, scalars: new Map(), columns: [] };
  for (const statement of statements.slice(0, -1)) declare(statement, scope);
  if (!last || getKind(last) !== "ExpressionStatement") throw unknown("a query that ends without a table");
  const found = evaluateTable(last.Expression, scope);
  const columns = getColumns(last.Expression);
  const rows = found.map((row) =>
    Object.fromEntries(columns.map(({ name, type }) => [name, row[name] ?? emptyValue(type)])),
  );
  return { columns, rows, scans };
}
