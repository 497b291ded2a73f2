// The two sources of documents. Each can read one by name, and save a produced file.

const packs = document.querySelectorAll("script[type='application/gzip']");
const unpacked = new Map();

function unpack(number) {
  if (!unpacked.has(number)) {
    const text = atob(packs[number].textContent);
    const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    unpacked.set(number, new Response(stream).arrayBuffer());
  }
  return unpacked.get(number);
}

const parse = bytes => JSON.parse(new TextDecoder().decode(bytes));
let index;

async function embeddedBytes(name) {
  index ??= unpack(0).then(parse);
  const place = (await index)[name];
  if (!place) throw new Error("This report does not hold it. `skilltrial view` shows all that the store has.");
  const [pack, start, end] = place;
  return (await unpack(pack)).slice(start, end);
}

function save(url, fileName) {
  Object.assign(document.createElement("a"), { href: url, download: fileName }).click();
}

const embedded = {
  async read(name) {
    return { value: parse(await embeddedBytes(name)) };
  },
  async download(name, fileName) {
    // With its own type, a page that an agent wrote could be opened from the blob, and would run.
    const blob = new Blob([await embeddedBytes(name)], { type: "application/octet-stream" });
    save(URL.createObjectURL(blob), fileName);
  },
};

const served = {
  // Gives `known` itself if the document has not changed.
  async read(name, known) {
    const headers = known?.etag ? { "If-None-Match": known.etag } : {};
    const response = await fetch(`data/${name}`, { headers }).catch(() => {
      throw new Error("The server does not answer. It has stopped, or your sign-in has ended.");
    });
    if (response.status === 304) return known;
    if (response.ok) return { value: await response.json(), etag: response.headers.get("ETag") };
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.error ?? `The server answered ${response.status} ${response.statusText}.`);
  },
  async download(name, fileName) {
    save(`data/${name}`, fileName);
  },
};

export const isServed = packs.length === 0;
export const source = isServed ? served : embedded;
