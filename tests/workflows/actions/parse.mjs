// Puts the files that are named through GitHub's own workflow parser, and prints what it refuses.
import fs from "node:fs";
import { library } from "./libraries.mjs";

const parser = await library("workflow-parser");

for (const name of process.argv.slice(2)) {
  // GitHub has taken this key of a job, with these values, since September 2026. Its published parser is older.
  // https://github.blog/changelog/2026-09-10-control-github-actions-cache-access-with-cache-mode
  const content = fs.readFileSync(name, "utf8").replace(/^ {4}cache-mode: (read|write|write-only|none)( #.*)?\n/gm, "");
  const { context, value } = parser.parseWorkflow({ name, content }, new parser.NoOperationTraceWriter());
  if (value) await parser.convertWorkflowTemplate(context, value);
  for (const error of context.errors.getErrors()) {
    console.log(error.message);
    process.exitCode = 1;
  }
}
