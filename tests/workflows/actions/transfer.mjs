// What the artifact and cache actions do, with the real libraries.
import fs from "node:fs";
import path from "node:path";
import { start } from "./service.mjs";

const { env } = process;
const given = JSON.parse(env.GIVEN);
const lines = text => text.split("\n").map(line => line.trim()).filter(Boolean);
// A cache is found by the text of its paths. A hosted runner's temporary folder is the same in each job, and `act`'s is not.
if (given.key && given.path.startsWith(env.RUNNER_TEMP)) {
  [given.path, env.HOME] = [given.path.replace(env.RUNNER_TEMP, "~"), env.RUNNER_TEMP];
}
const library = name => import(`${env.STANDIN_LIBRARIES}/node_modules/@actions/${name}/lib/${name}.js`);
const result = value => fs.appendFileSync(env.GITHUB_OUTPUT, `result=${value}\n`);

async function download(name, folder) {
  const client = (await library("artifact")).default;
  await client.downloadArtifact((await client.getArtifact(name)).artifact.id, { path: folder });
}

const verbs = {
  async upload() {
    const client = (await library("artifact")).default;
    const options = { excludeHiddenFiles: String(given["include-hidden-files"]) !== "true" };
    const found = await (await library("glob")).create(given.path, options);
    const files = (await found.glob()).filter(file => fs.statSync(file).isFile());
    if (files.length === 0 && given["if-no-files-found"] === "error") throw new Error("No files were found");
    if (files.length === 0) return;
    let [root] = found.getSearchPaths();
    while (!files.every(file => file.startsWith(path.join(root, "/")))) root = path.dirname(root);
    if (String(given.overwrite) === "true") await client.deleteArtifact(given.name).catch(() => {});
    await client.uploadArtifact(given.name, files, root);
    // The tests read this copy.
    await download(given.name, `${env.STANDIN_STORE}/artifacts/${given.name}`);
    result(`https://github.com/${env.GITHUB_REPOSITORY}/actions/runs/1/artifacts/${given.name}`);
  },
  download: () => download(given.name, path.resolve(given.path)),
  async restore() {
    const key = await (await library("cache")).restoreCache(lines(given.path), given.key, lines(given["restore-keys"]));
    result(key === given.key);
  },
  save: async () => (await library("cache")).saveCache(lines(given.path), given.key),
};

// A job that does not set `cache-mode` can only read, unless its event is one of these.
const TRUSTED = ["push", "workflow_dispatch", "repository_dispatch", "schedule", "pull_request"];
await start(JSON.parse(env.STANDIN_CACHE_MODES)[env.GITHUB_JOB] ?? (TRUSTED.includes(env.GITHUB_EVENT_NAME) ? "write" : "read"));
await verbs[process.argv[2]]();
process.exit(0);
