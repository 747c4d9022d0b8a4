// Turns a scalar expression into a function of a row. All of it is compiled first, so an unknown node throws even over no rows.
import { BINARY_OPERATORS, SCALAR_FUNCTIONS } from "./functions.ts";
import { getColumns, listElements, getKind, KustoError, language, getType, unknown } from "./syntax.ts";
import { toDatetime, emptyValue, INGESTED_AT, NEIGHBOURS, toTimespan } from "./values.ts";

const constant = (value) => () => value;
const inParentheses = (text) => /\((.*)\)/.exec(text)?.[1].trim() ?? text;
const literal = (valueOf) => (node, scope) => {
  const text = inParentheses(scope.literalOf(node));
  return constant(text === "null" ? null : valueOf(text));
};

function checkedDatetime(text) {
  if (toDatetime(text) === null) throw new KustoError(`${text} is no datetime`);
  return toDatetime(text);
}

/** A truncated `customDimensions` is a string, so each of its members is null. */
const member = (bag, key) => (bag !== null && typeof bag === "object" && Object.hasOwn(bag, key) ? bag[key] : null);

function column(name, type) {
  const empty = emptyValue(type);
  return (row) => row[name] ?? empty;
}

function membership(node, scope) {
  const value = compileScalar(node.Left, scope);
  const allowed = new Set(
    listElements(node.Right.Expressions).flatMap((item) => {
      if (!item.ResultType.IsTabular) return compileScalar(item, scope)({});
      const [{ name, type }] = getColumns(item);
      return scope.evaluateTable(item).map(column(name, type));
    }),
  );
  return (row) => allowed.has(value(row));
}

function call(node, scope) {
  const name = node.Name.SimpleName;
  const nodes = listElements(node.ArgumentList.Expressions);
  if (name === "ingestion_time") {
    // The binder accepts it anywhere, but the engine gives null once rows have left their table.
    return (row) => row[INGESTED_AT] ?? null;
  }
  if ((name === "prev" || name === "next") && nodes.length === 1) {
    const value = compileScalar(nodes[0], scope);
    return (row) => value(row[NEIGHBOURS][name] ?? {});
  }
  if (name === "row_number" && nodes.length === 2) {
    const [first, restarts] = nodes.map((one) => compileScalar(one, scope));
    let last;
    return (row) => (last = last === undefined || restarts(row) ? first(row) : last + 1);
  }
  if (name === "column_ifexists") {
    const found = scope.columns.find((one) => one.name === nodes[0].LiteralValue);
    return found ? column(found.name, found.type) : compileScalar(nodes[1], scope);
  }
  if (!Object.hasOwn(SCALAR_FUNCTIONS, name)) throw unknown(`the function ${name}`);
  const [operate, types] = [SCALAR_FUNCTIONS[name], nodes.map(getType)];
  const values = nodes.map((one) => compileScalar(one, scope));
  return (row) =>
    operate(
      values.map((value) => value(row)),
      types,
      scope.now,
    );
}

const COMPILERS = {
  StringLiteralExpression: (node, scope) =>
    constant(language().KustoFacts.GetStringLiteralValue(scope.literalOf(node))),
  BooleanLiteralExpression: literal((text) => text === "true"),
  LongLiteralExpression: literal(Number),
  IntLiteralExpression: literal(Number),
  RealLiteralExpression: literal(Number),
  TimespanLiteralExpression: literal(toTimespan),
  DateTimeLiteralExpression: literal(checkedDatetime),
  DynamicExpression: (node, scope) => compileScalar(node.Expression, scope),
  JsonArrayExpression: (node, scope) => constant(listElements(node.Values).map((one) => compileScalar(one, scope)({}))),
  ParenthesizedExpression: (node, scope) => compileScalar(node.Expression, scope),
  SimpleNamedExpression: (node, scope) => compileScalar(node.Expression, scope),
  NameReference(node, scope) {
    const name = node.SimpleName;
    if (scope.columns.some((one) => one.name === name)) return column(name, getType(node));
    if (!scope.scalars.has(name)) throw unknown(`the name ${name}`);
    return constant(scope.scalars.get(name));
  },
  ElementExpression(node, scope) {
    const [bag, key] = [compileScalar(node.Expression, scope), compileScalar(node.Selector.Expression, scope)];
    return (row) => member(bag(row), key(row));
  },
  PathExpression(node, scope) {
    if (getKind(node.Selector) !== "NameReference") throw unknown(`a path through ${getKind(node.Selector)}`);
    const [bag, key] = [compileScalar(node.Expression, scope), node.Selector.SimpleName];
    return (row) => member(bag(row), key);
  },
  AndExpression(node, scope) {
    const [left, right] = [compileScalar(node.Left, scope), compileScalar(node.Right, scope)];
    return (row) => left(row) && right(row);
  },
  OrExpression(node, scope) {
    const [left, right] = [compileScalar(node.Left, scope), compileScalar(node.Right, scope)];
    return (row) => left(row) || right(row);
  },
  InExpression: membership,
  NotInExpression(node, scope) {
    const isIn = membership(node, scope);
    return (row) => !isIn(row);
  },
  BetweenExpression(node, scope) {
    const [value, low, high] = [node.Left, node.Right.First, node.Right.Second].map((one) => compileScalar(one, scope));
    if (getType(node.Right.Second) === "timespan" && getType(node.Left) === "datetime")
      throw unknown("a range by length");
    return (row) => value(row) !== null && value(row) >= low(row) && value(row) <= high(row);
  },
  FunctionCallExpression: call,
};

export function compileScalar(node, scope) {
  const kind = getKind(node);
  if (Object.hasOwn(COMPILERS, kind)) return COMPILERS[kind](node, scope);
  if (!Object.hasOwn(BINARY_OPERATORS, kind)) throw unknown(kind);
  const [left, right] = [compileScalar(node.Left, scope), compileScalar(node.Right, scope)];
  const operate = BINARY_OPERATORS[kind];
  if (kind === "DivideExpression" && ["int", "long"].includes(getType(node))) {
    return (row) => (right(row) && left(row) !== null ? Math.trunc(left(row) / right(row)) : null);
  }
  return (row) => operate(left(row), right(row));
}
