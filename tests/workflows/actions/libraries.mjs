// Loads GitHub's own workflow parser and expression evaluator.
import { register } from "node:module";

// The packages are made for a bundler: they import JSON with no attribute, and modules with no extension.
const hooks = `export async function resolve(name, context, next) {
  const found = await next(name, context).catch(() => next(name + ".js", context)).catch(() => next(name + "/index.js", context));
  return found.url.endsWith(".json") ? { ...found, importAttributes: { type: "json" } } : found;
}`;
register(`data:text/javascript,${encodeURIComponent(hooks)}`);

export const library = name => import(`${process.env.STANDIN_LIBRARIES}/node_modules/@actions/${name}/dist/index.js`);
