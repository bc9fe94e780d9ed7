// node contract.cjs EXCHANGES [SOURCES]
//
// Checks recorded exchanges with the GitHub stand-in. EXCHANGES is a folder of JSON lists. A request may use only what
// GitHub describes, and a reply may hold only fields that GitHub would send. Each GraphQL operation in the Rust files
// under SOURCES must have been used.
"use strict";
const assert = require("node:assert");
const fs = require("node:fs");
const path = require("node:path");
const Ajv = require("ajv");
const graphql = require("graphql");

const published = (file) => fs.readFileSync(path.join(process.env.NODE_PATH, "@octokit", file), "utf8");
const rest = JSON.parse(published("openapi/generated/api.github.com.deref.json"));
const schema = graphql.buildSchema(published("graphql-schema/schema.graphql"), { assumeValid: true });
const ajv = new Ajv({ strict: false, validateFormats: false });

// A ref has slashes in it. Of two routes that match, the more literal one is meant.
const routes = Object.entries(rest.paths)
  .map(([template, methods]) => {
    const pattern = template.replace(/\{ref\}$/, ".+").replace(/\{[^}]+\}/g, "[^/]+");
    return { template, methods, pattern: new RegExp(`^${pattern}$`), holes: template.split("{").length };
  })
  .sort((a, b) => a.holes - b.holes || b.template.length - a.template.length);

const alternatives = (node) => [node, ...["oneOf", "anyOf", "allOf"].flatMap((key) => (node[key] ?? []).flatMap(alternatives))];

// JSON Schema lets unknown fields pass, and GitHub ignores them, so a misspelt one would go unnoticed.
function unknownFields(value, node, at) {
  const forms = alternatives(node);
  if (value === null) return [];
  if (Array.isArray(value)) {
    const items = forms.map((form) => form.items).filter(Boolean);
    return items.length ? value.flatMap((entry) => unknownFields(entry, { anyOf: items }, `${at}[]`)) : [`${at} is not a list`];
  }
  if (typeof value !== "object") {
    const types = forms.map((form) => form.type?.replace("integer", "number"));
    return types.includes(typeof value) ? [] : [`${at} is not a ${typeof value}`];
  }
  return Object.entries(value).flatMap(([name, entry]) => {
    const known = forms.map((form) => form.properties?.[name]).filter(Boolean);
    if (known.length) return unknownFields(entry, { anyOf: known }, `${at}.${name}`);
    return forms.some((form) => form.additionalProperties) ? [] : [`${at}.${name} is not described`];
  });
}

// OpenAPI's `nullable` in JSON Schema's terms.
function withNull(node) {
  if (Array.isArray(node)) return node.map(withNull);
  if (node === null || typeof node !== "object") return node;
  const { nullable, ...others } = node;
  const converted = Object.fromEntries(Object.entries(others).map(([key, value]) => [key, withNull(value)]));
  return nullable === true ? { anyOf: [{ type: "null" }, converted] } : converted;
}

const validators = new Map();
function misfits(value, node, at) {
  if (!validators.has(node)) validators.set(node, ajv.compile(withNull(node)));
  const validate = validators.get(node);
  return validate(value) ? unknownFields(value, node, at) : [`${at}: ${ajv.errorsText(validate.errors)}`];
}

function checkRest({ method, path: url, query, body, status, reply }) {
  const operation = routes.find((route) => route.pattern.test(url) && route.methods[method.toLowerCase()])?.methods[method.toLowerCase()];
  if (!operation) return { name: `${method} ${url}`, problems: ["no such route"] };
  const problems = [...new URLSearchParams(query ?? "")].flatMap(([name, value]) => {
    const parameter = operation.parameters.find((known) => known.in === "query" && known.name === name);
    if (!parameter) return [`the query has ${name}`];
    return misfits(["integer", "boolean"].includes(parameter.schema.type) ? JSON.parse(value) : value, parameter.schema, name);
  });
  const request = operation.requestBody?.content["application/json"].schema;
  if (body !== null) problems.push(...(request ? misfits(body, request, "body") : ["it takes no body"]));
  else if (operation.requestBody?.required) problems.push("it needs a body");
  if (operation.deprecated) problems.push("it is deprecated");
  // The stand-in answers for a log itself, where GitHub redirects to it.
  if (status < 300 && !url.endsWith("/logs")) {
    const response = operation.responses[status];
    if (!response) problems.push(`GitHub does not answer ${status}`);
    else if (reply !== null) problems.push(...unknownFields(reply, response.content["application/json"].schema, "reply"));
  }
  return { name: operation.operationId, problems };
}

// Running the query over the stand-in's reply checks the variables, and that the reply has all that was selected.
function checkGraphql({ body, reply }) {
  const document = graphql.parse(body.query);
  const operation = graphql.getOperationAST(document);
  let errors = graphql.validate(schema, document, [...graphql.specifiedRules, graphql.NoDeprecatedCustomRule]);
  if (!errors.length) errors = graphql.getVariableValues(schema, operation.variableDefinitions, body.variables).errors ?? [];
  if (!errors.length && reply.data) {
    const typeResolver = (value) => value.__typename ?? "IssueComment";
    errors = graphql.executeSync({ schema, document, rootValue: reply.data, variableValues: body.variables, typeResolver }).errors ?? [];
  }
  return { name: operation.name.value, problems: errors.map((error) => error.message) };
}

const check = (exchange) => (exchange.path === "/graphql" ? checkGraphql : checkRest)(exchange);

for (const wrong of [
  { method: "POST", path: "/repos/a/b/issues", body: { title: "T", lables: [] } },
  { method: "POST", path: "/repos/a/b/issues", body: { body: "no title" } },
  { method: "GET", path: "/repos/a/b/issues", query: "state=shut", body: null },
  { method: "PUT", path: "/repos/a/b/issues", body: null },
  { path: "/graphql", body: { query: "query A { viewer { logon } }", variables: {} }, reply: {} },
]) {
  assert(check(wrong).problems.length, `this should have been caught: ${JSON.stringify(wrong)}`);
}

const [folder, sources] = process.argv.slice(2);
const read = (root, file) => fs.readFileSync(path.join(root, file), "utf8");
const results = fs.readdirSync(folder).flatMap((file) => JSON.parse(read(folder, file))).map(check);
const used = new Set(results.map((result) => result.name));
const problems = new Set(results.flatMap(({ name, problems }) => problems.map((problem) => `${name}: ${problem}`)));
for (const file of sources ? fs.readdirSync(sources, { recursive: true }).filter((name) => name.endsWith(".rs")) : []) {
  for (const [, name] of read(sources, file).matchAll(/"(?:query|mutation) (\w+)[( ]/g)) {
    if (!used.has(name)) problems.add(`no test uses the operation ${name}`);
  }
}
console.log(`${results.length} requests, ${used.size} operations: ${[...used].sort().join(" ")}`);
assert(results.length && !problems.size, [...problems].join("\n"));
