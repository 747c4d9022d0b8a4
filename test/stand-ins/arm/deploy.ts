// Works out which resources a compiled template would make. Of the providers' rules, it knows only that a role is
// assigned once.
import { evaluate, guidOf } from "./expressions.ts";

const DEPLOYMENT = "Microsoft.Resources/deployments";
export const ROLE_ASSIGNMENT = "Microsoft.Authorization/roleAssignments";
const MAX_DEPLOYMENT_NAME = 64;

/** The properties that Azure adds to what it makes. */
const ASSIGNED = {
  "Microsoft.ManagedIdentity/userAssignedIdentities": ({ id }) => ({
    clientId: guidOf(`client ${id}`),
    principalId: guidOf(`principal ${id}`),
  }),
  "Microsoft.Storage/storageAccounts": ({ name }) => ({
    primaryEndpoints: Object.fromEntries(
      ["blob", "queue", "table"].map((service) => [service, `https://${name}.${service}.core.windows.net/`]),
    ),
  }),
  "Microsoft.Insights/components": ({ id }) => ({ ConnectionString: `InstrumentationKey=${guidOf(id)}` }),
};

function idOf(parent, type, ...names) {
  if (type === "Microsoft.Resources/resourceGroups") return `${parent}/resourceGroups/${names[0]}`;
  const [provider, ...kinds] = type.split("/");
  if (kinds.length !== names.length) throw new Error(`${names.join("/")} does not fit ${type}`);
  return `${parent}/providers/${provider}/${kinds.map((kind, i) => `${kind}/${names[i]}`).join("/")}`;
}

function scopeOf(template, given, { subscriptionId, group, name }, find) {
  const subscription = `/subscriptions/${subscriptionId}`;
  const id = group ? `${subscription}/resourceGroups/${group}` : subscription;
  const scope = {
    id,
    parameters: (key) => given[key]?.value ?? evaluate(template.parameters[key].defaultValue, scope),
    variables: (key) => evaluate(template.variables[key], scope),
    subscription: () => ({ id: subscription, subscriptionId }),
    tenant: () => ({ tenantId: "tenant" }),
    environment: () => ({ authentication: { loginEndpoint: "https://login.example/" } }),
    deployment: () => ({ name }),
    resourceId: (...parts) => idOf(id, ...parts),
    subscriptionResourceId: (...parts) => idOf(subscription, ...parts),
    extensionResourceId: idOf,
    reference: (wanted, _version, full) => (full ? find(wanted) : find(wanted).properties),
  };
  return scope;
}

/** A resource's scope for each copy of it whose condition holds. */
function copiesOf({ copy, condition = true }, scope) {
  const length = copy ? evaluate(copy.count, scope) : 1;
  return Array.from({ length }, (_, index) => ({ ...scope, copyIndex: () => index })).filter((one) =>
    evaluate(condition, one),
  );
}

/** Gives `{ resources, outputs }`. `existing` is what is there already, each as `{ id, properties, ... }`. */
export function deploy(mainTemplate, parameters, { subscriptionId, existing }) {
  const known = new Map(existing.map((resource) => [resource.id.toLowerCase(), resource]));
  const made = new Map();

  function find(id) {
    if (!known.has(id.toLowerCase())) throw new Error(`${id} was not found`);
    return known.get(id.toLowerCase());
  }

  function makeResource({ copy: _copy, dependsOn: _dependsOn, ...declared }, scope) {
    const resource = evaluate(declared, scope);
    const parent = resource.scope ? find(`${scope.id}/providers/${resource.scope}`).id : scope.id;
    const id = idOf(parent, resource.type, ...resource.name.split("/"));
    const properties = { ...resource.properties, ...ASSIGNED[resource.type]?.({ ...resource, id }) };
    const assigns = (one) => [
      one.scope,
      one.properties?.principalId,
      one.properties?.roleDefinitionId?.split("/").pop(),
    ];
    const isSame = (other) =>
      other.type === resource.type &&
      other.id.toLowerCase() !== id.toLowerCase() &&
      String(assigns(other)).toLowerCase() === String(assigns({ scope: parent, properties })).toLowerCase();
    if (resource.type === ROLE_ASSIGNMENT && [...known.values()].some(isSame)) throw new Error("RoleAssignmentExists");
    for (const map of [known, made]) map.set(id.toLowerCase(), { ...resource, id, scope: parent, properties });
  }

  function makeDeployment({ properties: { template, parameters: given }, ...declared }, scope, outer) {
    const [name, subscription, group] = evaluate(
      [declared.name, declared.subscriptionId, declared.resourceGroup],
      scope,
    );
    if (name.length > MAX_DEPLOYMENT_NAME) throw new Error(`The deployment name ${name} is too long`);
    const place = { subscriptionId: subscription ?? outer.subscriptionId, group: group ?? outer.group, name };
    const { id, outputs } = run(template, evaluate(given, scope), place);
    known.set(idOf(id, DEPLOYMENT, name).toLowerCase(), { properties: { outputs } });
  }

  // In the order written, which in our templates is one that their dependencies allow.
  function run(template, given, place) {
    const scope = scopeOf(template, given, place, find);
    for (const declared of template.resources) {
      const make = declared.type === DEPLOYMENT ? makeDeployment : makeResource;
      for (const copy of copiesOf(declared, scope)) make(declared, copy, place);
    }
    return { id: scope.id, outputs: evaluate(template.outputs ?? {}, scope) };
  }

  const { outputs } = run(mainTemplate, parameters, { subscriptionId, name: "main" });
  return { resources: [...made.values()], outputs };
}
