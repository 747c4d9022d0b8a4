// Evaluates tabular expressions over arrays of rows. The binder has named and typed every column.
import { groupBy } from "../../../src/util/collections.ts";
import { AGGREGATES } from "./functions.ts";
import { compileScalar } from "./scalars.ts";
import { getColumns, listElements, getKind, readParameters, getType, unknown } from "./syntax.ts";
import { compare, emptyValue, INGESTED_AT, NEIGHBOURS } from "./values.ts";

function getName(node) {
  if (getKind(node) === "SimpleNamedExpression") return node.Name.SimpleName;
  if (getKind(node) === "NameReference") return node.SimpleName;
  throw unknown(`the name of the column ${node.toString().trim()}`);
}

function assign(target, names, values, row) {
  for (let i = 0; i < names.length; i++) target[names[i]] = values[i](row);
  return target;
}

function sorted(keys, rows, scope) {
  const orders = keys.map((key) => {
    const ordering = getKind(key) === "OrderedExpression" ? key.Ordering : undefined;
    if (ordering?.NullsClause) throw unknown("a nulls clause");
    const value = compileScalar(ordering ? key.Expression : key, scope);
    return { value, sign: ordering?.AscOrDescKeyword.Text === "asc" ? 1 : -1 };
  });
  return rows.toSorted((a, b) => orders.reduce((so, { value, sign }) => so || sign * compare(value(a), value(b)), 0));
}

/** Returns a function of a group's rows for each column that the aggregate gives. */
function compileAggregate(node, scope) {
  const call = getKind(node) === "SimpleNamedExpression" ? node.Expression : node;
  const name = getKind(call) === "FunctionCallExpression" ? call.Name.SimpleName : getKind(call);
  if (name === "DivideExpression") {
    const [[left], [right]] = [call.Left, call.Right].map((side) => compileAggregate(side, scope));
    return [(rows) => left(rows) / right(rows)];
  }
  const values = listElements(call.ArgumentList.Expressions).map((one) => compileScalar(one, scope));
  const [value = () => true, ...more] = values;
  if (name === "arg_min" || name === "arg_max") {
    const sign = name === "arg_min" ? 1 : -1;
    const findExtreme = (rows) => rows.reduce((a, b) => (sign * compare(value(b), value(a)) < 0 ? b : a));
    return values.map((column) => (rows) => column(findExtreme(rows)));
  }
  if (name === "make_set_if" && more.length === 2)
    return [(rows) => AGGREGATES.make_set(rows.filter(more[0]).map(value)).slice(0, more[1]({})).reverse()];
  if (name === "make_set" && more.length === 1)
    return [(rows) => AGGREGATES.make_set(rows.map(value)).slice(0, more[0]({}))];
  const [plain, condition] = /^(min|max)if$/.test(name) ? [name.slice(0, 3), more.pop()] : [name];
  if (!Object.hasOwn(AGGREGATES, plain)) throw unknown(`the aggregate ${name}`);
  if (more.length > 0) throw unknown(`${name} with several arguments`);
  const empty = emptyValue(getType(call));
  return [(rows) => AGGREGATES[plain]((condition ? rows.filter(condition) : rows).map(value)) ?? empty];
}

/** The engine promises no order, so we reverse the groups to catch code that relies on one. */
function summarized(node, keyNodes, aggregateNodes, rows, scope) {
  const names = getColumns(node).map((column) => column.name);
  const keys = keyNodes.map((key) => compileScalar(key, scope));
  const values = [
    ...keys.map((key) => (group) => key(group[0])),
    ...aggregateNodes.flatMap((one) => compileAggregate(one, scope)),
  ];
  const keyOf = keys.length === 1 ? keys[0] : (row) => JSON.stringify(keys.map((key) => key(row)));
  const groups = keys.length === 0 ? [rows] : [...groupBy(rows, keyOf).values()].reverse();
  return groups.map((group) => assign({}, names, values, group));
}

const OPERATORS = {
  FilterOperator: (node, rows, scope) => rows.filter(compileScalar(node.Condition, scope)),
  ExtendOperator(node, rows, scope) {
    const nodes = listElements(node.Expressions);
    const [names, values] = [nodes.map(getName), nodes.map((one) => compileScalar(one, scope))];
    const withNeighbours = (row, i) => ({ ...row, [NEIGHBOURS]: { prev: rows[i - 1], next: rows[i + 1] } });
    // The binder refuses `prev` and `next` unless the rows are sorted.
    const readsNeighbours = /\b(prev|next)\(/.test(node.toString());
    return rows.map((row, i) => assign({ ...row }, names, values, readsNeighbours ? withNeighbours(row, i) : row));
  },
  JoinOperator(node, rows, scope) {
    const { kind } = readParameters(node, ["kind"]);
    if (kind !== "inner" && kind !== "leftouter") throw unknown(`a join of the kind ${kind}`);
    const keys = listElements(node.ConditionClause.Expressions).map(getName);
    const keyOf = (row) => JSON.stringify(keys.map((key) => row[key]));
    const right = groupBy(evaluateTable(node.Expression, scope), keyOf);
    // The binder has renamed the right side's columns that the left has too.
    const names = getColumns(node)
      .slice(scope.columns.length)
      .map(({ name }) => name);
    const values = getColumns(node.Expression).map(
      ({ name }) =>
        (row) =>
          row[name],
    );
    return rows.flatMap((row) =>
      (right.get(keyOf(row)) ?? (kind === "inner" ? [] : [{}])).map((match) =>
        assign({ ...row }, names, values, match),
      ),
    );
  },
  ProjectOperator(node, rows, scope) {
    const names = getColumns(node).map((column) => column.name);
    const values = listElements(node.Expressions).map((one) => compileScalar(one, scope));
    return rows.map((row) => assign({}, names, values, row));
  },
  SummarizeOperator(node, rows, scope) {
    readParameters(node, []);
    const keys = node.ByClause ? listElements(node.ByClause.Expressions) : [];
    return summarized(node, keys, listElements(node.Aggregates), rows, scope);
  },
  DistinctOperator: (node, rows, scope) => summarized(node, listElements(node.Expressions), [], rows, scope),
  CountOperator: (node, rows) => [{ [getColumns(node)[0].name]: rows.length }],
  SortOperator: (node, rows, scope) => sorted(listElements(node.Expressions), rows, scope),
  TakeOperator: (node, rows, scope) => rows.slice(0, compileScalar(node.Expression, scope)({})),
  TopOperator: (node, rows, scope) =>
    sorted([node.ByExpression], rows, scope).slice(0, compileScalar(node.Expression, scope)({})),
};

function union(node, scope) {
  readParameters(node, ["isfuzzy"]);
  const names = new Set(getColumns(node).map((column) => column.name));
  return listElements(node.Expressions).flatMap((leg) => {
    const split = getColumns(leg).find((column) => !names.has(column.name));
    if (split) throw unknown(`a union whose legs give ${split.name} different types`);
    return evaluateTable(leg, scope).map((row) =>
      row[INGESTED_AT] === undefined ? row : { ...row, [INGESTED_AT]: undefined },
    );
  });
}

export function evaluateTable(node, scope) {
  switch (getKind(node)) {
    case "NameReference":
      return scope.tables.get(node.SimpleName)();
    case "ParenthesizedExpression":
      return evaluateTable(node.Expression, scope);
    case "UnionOperator":
      return union(node, scope);
    case "PipeExpression": {
      const kind = getKind(node.Operator);
      if (!Object.hasOwn(OPERATORS, kind)) throw unknown(kind);
      const input = {
        ...scope,
        columns: getColumns(node.Expression),
        evaluateTable: (inner) => evaluateTable(inner, scope),
      };
      return OPERATORS[kind](node.Operator, evaluateTable(node.Expression, scope), input);
    }
    default:
      throw unknown(getKind(node));
  }
}
