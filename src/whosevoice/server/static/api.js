// Requests to the server. The token stays in this tab, and leaves it only in a header.

export const token = () => sessionStorage.getItem("token");
export const setToken = (value) => sessionStorage.setItem("token", value.trim());

/** What /api/status said. */
export const server = {};

export class Refusal extends Error {
  constructor({ file, error }, status) {
    super(file ? `${file}: ${error}` : error);
    Object.assign(this, { file, status });
  }
}

const UNREACHABLE = "whosevoice does not answer, or the file has been moved. Is it still running?";

function toForm(fields) {
  const form = new FormData();
  let bytes = 0;
  for (const [name, value] of Object.entries(fields)) {
    if (value !== null && value !== undefined && value !== "") form.append(name, value);
    bytes += value?.size ?? 0;
  }
  // A browser would send it all before it read the refusal.
  if (bytes > server.limits.upload_bytes) {
    throw new Refusal({ error: `That is more than the limit of ${server.limits.upload_bytes / 1e6} MB.` });
  }
  return form;
}

export async function request(method, path, { query, form, json } = {}) {
  const headers = { Authorization: `Bearer ${token()}`, ...(json && { "Content-Type": "application/json" }) };
  const body = form ? toForm(form) : json && JSON.stringify(json);
  const url = `api/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Refusal({ error: UNREACHABLE });
  });
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("locked"));
  throw new Refusal(await response.json().catch(() => ({ error: response.statusText })), response.status);
}

export const get = async (path, query) => (await request("GET", path, { query })).json();
export const post = async (path, body) => (await request("POST", path, body)).json();

/** Resolves to the timeline's last line, or to null if `signal` aborts. Unlike fetch, XHR tells of the upload. */
export function fetchTimeline(fields, onProgress, signal) {
  return new Promise((resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const lastLine = () => xhr.responseText.trimEnd().split("\n").pop();
    xhr.upload.onprogress = ({ loaded, total }) => onProgress({ task: "Sending", done: loaded, total });
    xhr.onprogress = () => {
      if (xhr.responseText.endsWith("}\n") && lastLine().startsWith('{"task"')) onProgress(JSON.parse(lastLine()));
    };
    xhr.onload = () => {
      if (xhr.status === 401) dispatchEvent(new Event("locked"));
      try {
        const answer = JSON.parse(lastLine());
        if (answer.diarization) resolve(answer);
        else reject(new Refusal({ error: UNREACHABLE, ...answer }, xhr.status));
      } catch {
        xhr.onerror();
      }
    };
    xhr.onerror = () => reject(new Refusal({ error: UNREACHABLE }));
    xhr.onabort = () => resolve(null);
    signal.addEventListener("abort", () => xhr.abort());
    xhr.open("POST", "api/timeline");
    xhr.setRequestHeader("Authorization", `Bearer ${token()}`);
    xhr.send(toForm(fields));
  });
}
