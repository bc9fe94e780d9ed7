// A stand-in for the service that keeps artifacts and caches, with its rules. Its state is in $STANDIN_STORE.
import fs from "node:fs";
import http from "node:http";

const blocks = new Map();

function entries(kind) {
  const folder = `${process.env.STANDIN_STORE}/${kind}`;
  fs.mkdirSync(folder, { recursive: true });
  const path = name => `${folder}/${encodeURIComponent(name)}`;
  const age = name => fs.statSync(path(name)).mtimeMs;
  const newestFirst = fs.readdirSync(folder).map(decodeURIComponent).sort((a, b) => age(b) - age(a));
  return { names: newestFirst, path, url: name => `${process.env.ACTIONS_RESULTS_URL}blob/${kind}/${encodeURIComponent(name)}` };
}

function call(method, asked, cacheMode) {
  const [artifacts, caches] = [entries("artifacts/.archives"), entries("caches")];
  const id = name => String(fs.statSync(artifacts.path(name)).ino);
  // A cache's version stands for its paths.
  const cache = key => `${asked.version}-${key}`;
  switch (method) {
    case "CreateArtifact":
      if (artifacts.names.includes(asked.name)) return [409, { msg: "an artifact with this name already exists on the workflow run" }];
      return [200, { ok: true, signed_upload_url: artifacts.url(asked.name) }];
    case "FinalizeArtifact":
      return [200, { ok: true, artifact_id: id(asked.name) }];
    case "ListArtifacts": {
      const isWanted = name => (asked.name_filter ?? name) === name && (asked.id_filter ?? id(name)) === id(name);
      const describe = name => ({ name, database_id: id(name), workflow_run_backend_id: "run", workflow_job_run_backend_id: "job" });
      return [200, { artifacts: artifacts.names.filter(isWanted).map(describe) }];
    }
    case "GetSignedArtifactURL":
      return [200, { signed_url: artifacts.url(asked.name) }];
    case "DeleteArtifact":
      fs.rmSync(artifacts.path(asked.name));
      return [200, { ok: true, artifact_id: "1" }];
    case "CreateCacheEntry":
      if (!cacheMode.startsWith("write")) return [200, { ok: false, message: "cache write denied: the token is read-only" }];
      if (caches.names.includes(cache(asked.key))) return [409, { msg: "the cache entry already exists" }];
      return [200, { ok: true, signed_upload_url: caches.url(cache(asked.key)) }];
    case "FinalizeCacheEntryUpload":
      return [200, { ok: true, entry_id: "1" }];
    case "GetCacheEntryDownloadURL": {
      const matches = [asked.key, ...(asked.restore_keys ?? [])].map(key => caches.names.find(name => name.startsWith(cache(key))));
      const found = ["read", "write"].includes(cacheMode) && matches.find(Boolean);
      return [200, found ? { ok: true, signed_download_url: caches.url(found), matched_key: found.slice(cache("").length) } : { ok: false }];
    }
  }
  return [404, { msg: `there is no method ${method}` }];
}

// As much of Azure's block storage as the libraries use.
function blob(request, url, body, response) {
  const file = `${process.env.STANDIN_STORE}/${url.pathname.replace("/blob/", "")}`;
  if (request.method !== "PUT") return response.writeHead(200, { "content-type": "application/zip" }).end(fs.readFileSync(file));
  const part = url.searchParams.get("comp");
  const listed = () => [...body.toString().matchAll(/<Latest>(.*?)<\/Latest>/g)].map(([, id]) => blocks.get(id));
  if (part === "block") blocks.set(url.searchParams.get("blockid"), body);
  else fs.writeFileSync(file, part === "blocklist" ? Buffer.concat(listed()) : body);
  response.writeHead(201).end();
}

export async function start(cacheMode) {
  const server = http.createServer(async (request, response) => {
    const [url, body] = [new URL(request.url, "http://localhost"), Buffer.concat(await request.toArray())];
    if (url.pathname.startsWith("/blob/")) return blob(request, url, body, response);
    const [status, reply] = call(url.pathname.split("/").pop(), JSON.parse(body), cacheMode);
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(reply));
  });
  await new Promise(listening => server.listen(0, "127.0.0.1", listening));
  const claims = Buffer.from(JSON.stringify({ scp: "Actions.Results:run:job" })).toString("base64url");
  Object.assign(process.env, {
    ACTIONS_RESULTS_URL: `http://127.0.0.1:${server.address().port}/`,
    ACTIONS_RUNTIME_TOKEN: `e30.${claims}.`,
    ACTIONS_CACHE_SERVICE_V2: "true",
    // On any other host the libraries take the server for an Enterprise Server, and refuse.
    GITHUB_SERVER_URL: "https://github.com",
  });
}
