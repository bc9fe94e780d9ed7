// Does what a person does with a device code's link: submits each page's form, under the given name, until none is left.
const [link, name] = process.argv.slice(2);
const cookies = new Map();
let [url, body] = [link, undefined];
for (let step = 0; step < 20; step++) {
  const cookie = [...cookies].map((pair) => pair.join("=")).join("; ");
  const response = await fetch(url, { method: body ? "POST" : "GET", body, headers: { cookie }, redirect: "manual" });
  for (const line of response.headers.getSetCookie()) cookies.set(...line.split(";")[0].split(/=(.*)/, 2));
  const page = await response.text();
  const next = response.headers.get("location") ?? page.match(/<form[^>]*action="([^"]+)"/)?.[1];
  if (!next) process.exit(page.includes("Sign-in Success") ? 0 : (console.error(page), 1));
  const hidden = [...page.matchAll(/<input type="hidden" name="([^"]+)" value="([^"]*)"/g)].map((match) => match.slice(1));
  body = response.headers.has("location") ? undefined : new URLSearchParams([...hidden, ["login", name], ["password", "any"]]);
  url = new URL(next, url);
}
process.exit(1);
