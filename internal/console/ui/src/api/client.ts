import type { Calls, Progress, TailLine } from "./calls";

/** A parameter that is undefined or empty is left out. */
export type Params = Record<string, string | string[] | undefined>;

/** Refusal is an error of the API. Its message gives the cause and the remedy. A status of 0 means that no answer came. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly parameter?: string,
  ) {
    super(message);
  }
}

export function callURL(call: string, params: Params): string {
  const pairs = Object.entries(params).flatMap(([name, value]) => [value || []].flat().map((one) => [name, one]));
  return `api/v1/${call}?${new URLSearchParams(pairs).toString()}`;
}

const noAnswer = (): Refusal => new Refusal("the console's server does not answer: see that it still runs, and try again", 0);

/** Any line of an answer may be one of these. */
interface Notice {
  error?: { status: number; message: string; parameter?: string };
  progress?: Progress;
}

function throwIfError({ error }: Notice): void {
  if (error) {
    throw new Refusal(error.message, error.status, error.parameter);
  }
}

/** Returns a response that is no error. If a login is needed, the window gets a "login" event too. */
export async function request(url: string, init: RequestInit = {}): Promise<Response> {
  const response = await fetch(url, init).catch(() => {
    init.signal?.throwIfAborted();
    throw noAnswer();
  });
  if (response.ok) {
    return response;
  }
  if (response.status === 401) {
    dispatchEvent(new Event("login"));
  }
  if (response.headers.get("Content-Type")?.includes("json")) {
    throwIfError((await response.json()) as Notice);
  }
  throw new Refusal(`the server answered ${response.status} ${response.statusText}: shorten the filter, or try again`, response.status);
}

/** Yields the object on each line of an answer, as it comes. */
async function* lines<T>(url: string, signal?: AbortSignal): AsyncGenerator<T & Notice> {
  const response = await request(url, { signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const piece = await reader?.read().catch(() => undefined);
    signal?.throwIfAborted();
    if (!piece || piece.done) {
      throw noAnswer();
    }
    const texts = (unfinished + piece.value).split("\n");
    unfinished = texts.pop() ?? "";
    for (const text of texts) {
      const line = JSON.parse(text) as T & Notice;
      throwIfError(line);
      yield line;
    }
  }
}

/** Makes a call. Only a question to the stored records can take onProgress. */
export async function ask<C extends keyof Calls>(call: C, params: Params, signal?: AbortSignal, onProgress?: (p: Progress) => void) {
  for await (const line of lines<Calls[C]>(callURL(call, { ...params, progress: onProgress && "true" }), signal)) {
    if (!line.progress) {
      return line as Calls[C];
    }
    onProgress?.(line.progress);
  }
  throw noAnswer();
}

/** Yields live packets until the signal aborts. */
export function tail(params: Params, signal: AbortSignal): AsyncGenerator<TailLine> {
  return lines<TailLine>(callURL("tail", params), signal);
}

export async function logIn(token: string): Promise<void> {
  await request("api/v1/login", { method: "POST", headers: { Authorization: "Bearer " + token } });
}
