// Puts the files that are named through GitHub's own workflow parser, and prints what it refuses.
import fs from "node:fs";
import { register } from "node:module";

// The package is made for a bundler: it imports JSON with no attribute, and modules with no extension.
const hooks = `export async function resolve(name, context, next) {
  const found = await next(name, context).catch(() => next(name + ".js", context)).catch(() => next(name + "/index.js", context));
  return found.url.endsWith(".json") ? { ...found, importAttributes: { type: "json" } } : found;
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
const parser = await import(`${process.env.STANDIN_LIBRARIES}/node_modules/@actions/workflow-parser/dist/index.js`);

for (const name of process.argv.slice(2)) {
  // GitHub documents this key, which the published parser does not know yet.
  const content = fs.readFileSync(name, "utf8").replace(/^ {4}cache-mode: .*\n/gm, "");
  const { context, value } = parser.parseWorkflow({ name, content }, new parser.NoOperationTraceWriter());
  if (value) await parser.convertWorkflowTemplate(context, value);
  for (const error of context.errors.getErrors()) {
    console.log(error.message);
    process.exitCode = 1;
  }
}
