// Harness scripts written for gh-aw load a module of this name from their own folder, to find the provider's address.
// The proxy answers `/reflect` on each provider's port.
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");

const REFLECT_URL = process.env.TOLLGATE_REFLECT_URL ?? "";
const OUTPUT_PATH = "/tmp/gh-aw/sandbox/firewall/awf-reflect.json";
const TIMEOUT_MS = 10000;
const ALIASES = {
  github: new Set(["github", "copilot", "github-copilot", "github_models"]),
  openai: new Set(["openai", "codex"]),
  anthropic: new Set(["anthropic"]),
  google: new Set(["google", "gemini"]),
};

async function getJson(url, timeoutMs = TIMEOUT_MS) {
  const response = await fetch(url, { signal: AbortSignal.timeout(timeoutMs) });
  if (!response.ok) throw new Error(`status ${response.status}`);
  return response.json();
}

function extractModelIds(list) {
  const ids = (list?.data ?? list?.models ?? []).map(model => model.id ?? model.name?.replace(/^models\//, ""));
  return ids.some(Boolean) ? ids.filter(Boolean).sort() : null;
}

const fetchModelsFromUrl = (url, timeoutMs) => getJson(url, timeoutMs).then(extractModelIds, () => null);

async function enrichReflectModels(reflectData, timeoutMs) {
  for (const endpoint of reflectData?.endpoints ?? []) {
    if (endpoint.configured && endpoint.models_url) {
      endpoint.models ??= await fetchModelsFromUrl(endpoint.models_url, timeoutMs);
    }
  }
}

async function fetchAWFReflect({ outputPath = OUTPUT_PATH, timeoutMs } = {}) {
  const asked = { reflectUrl: REFLECT_URL, outputPath };
  try {
    const reflectData = await getJson(REFLECT_URL, timeoutMs);
    await enrichReflectModels(reflectData, timeoutMs);
    try {
      fs.mkdirSync(path.dirname(outputPath), { recursive: true });
      fs.writeFileSync(outputPath, JSON.stringify(reflectData));
    } catch {
      // The caller has the data, whether or not a copy can be kept.
    }
    return { ...asked, ok: true, reflectData };
  } catch (error) {
    return { ...asked, ok: false, reason: "request_failed", error: error.message };
  }
}

const normalizeReflectProviderName = (name, fallback = "") => String(name ?? "").trim().toLowerCase() || fallback;

function findEndpoint(provider, reflectData, mustMatch) {
  const names = Object.values(ALIASES).find(names => names.has(provider)) ?? new Set([provider]);
  const configured = (reflectData?.endpoints ?? []).filter(endpoint => endpoint.configured);
  const named = configured.find(endpoint => names.has(normalizeReflectProviderName(endpoint.provider)));
  return named ?? (mustMatch ? undefined : configured[0]);
}

const deriveBaseUrlFromModelsURL = url => url.replace(/\/models\/?(\?.*)?$/, "");

function resolveProviderEndpointFromReflect({ provider: name, reflectData, requireProviderMatch } = {}) {
  const provider = normalizeReflectProviderName(name, "openai");
  const endpoint = findEndpoint(provider, reflectData, requireProviderMatch);
  if (!endpoint) return null;
  const baseUrl = endpoint.models_url ? new URL(endpoint.models_url).origin : `http://127.0.0.1:${endpoint.port}`;
  return { provider, endpointProvider: endpoint.provider, port: endpoint.port, baseUrl };
}

function resolveOpenAICompatibleEndpointFromReflect({ provider: name, reflectData } = {}) {
  const provider = normalizeReflectProviderName(name, "openai");
  const endpoint = findEndpoint(provider, reflectData, true);
  if (!endpoint?.models_url) return null;
  const url = new URL(`${deriveBaseUrlFromModelsURL(endpoint.models_url)}/chat/completions`);
  return { provider, endpointProvider: endpoint.provider, host: url.origin, basePath: url.pathname.slice(1) };
}

// The ports are open before the sandbox starts, so one try is enough.
function waitForProviderListenerReady({ baseUrl }) {
  const { hostname, port } = new URL(baseUrl);
  return new Promise(resolve => {
    const socket = net.connect(port, hostname, () => socket.end(() => resolve({ ok: true })));
    socket.on("error", error => resolve({ ok: false, reason: "timeout", error: error.message }));
  });
}

module.exports = {
  AWF_API_PROXY_REFLECT_URL: REFLECT_URL,
  AWF_REFLECT_OUTPUT_PATH: OUTPUT_PATH,
  AWF_REFLECT_TIMEOUT_MS: TIMEOUT_MS,
  AWF_MODELS_URL_TIMEOUT_MS: TIMEOUT_MS,
  GEMINI_MODEL_NAME_PREFIX: "models/",
  REFLECT_PROVIDER_ALIASES: ALIASES,
  deriveBaseUrlFromModelsURL,
  enrichReflectModels,
  extractModelIds,
  fetchAWFReflect,
  fetchModelsFromUrl,
  inferProviderTypeForModel: (provider, model) =>
    provider === "anthropic" || /^claude/i.test(model) ? "anthropic" : "openai",
  inferWireApiForModel: (type, model) =>
    type === "anthropic" ? undefined : /^gpt-[5-9]|codex/i.test(model) ? "responses" : "completions",
  normalizeReflectProviderName,
  resolveOpenAICompatibleEndpointFromReflect,
  resolveProviderEndpointFromReflect,
  rewriteAPIProxyURLForHostBridge: url => url,
  waitForProviderListenerReady,
};
