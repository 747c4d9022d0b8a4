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
    const rows = evaluateTable(Expression, scope);
    scope.tables.set(Name.SimpleName, () => rows);
  } else {
    scope.scalars.set(Name.SimpleName, compileScalar(Expression, scope)({}));
  }
}

/**
 * Runs a query over `{ name: { schema: "(a:string, ...)", rows: [{ a }] } }` and gives `{ columns, rows }`, rows as objects.
 * Datetimes are Unix milliseconds, dynamic cells are parsed, and a cell that a row leaves out is empty.
 */
export function runKusto(query, tables, { now = Date.now() } = {}) {
  const { statements, literalOf } = bind(query, tables);
  const last = statements.at(-1);
  const sources = new Map(Object.entries(tables).map(([name, table]) => [name, () => table.rows]));
  const scope = { now, literalOf, tables: sources, scalars: new Map(), columns: [] };
  for (const statement of statements.slice(0, -1)) declare(statement, scope);
  if (!last || getKind(last) !== "ExpressionStatement") throw unknown("a query that ends without a table");
  const found = evaluateTable(last.Expression, scope);
  const columns = getColumns(last.Expression);
  const rows = found.map((row) =>
    Object.fromEntries(columns.map(({ name, type }) => [name, row[name] ?? emptyValue(type)])),
  );
  return { columns, rows };
}
