// Prepares an agent's page for its frame. The frame's sandbox stops scripts, and the page's policy stops requests, but
// neither stops a browser from connecting ahead of time to a host that a link or a nested frame names.

const REMOVED_ELEMENTS = "script, link, meta, base, iframe, frame, fencedframe, object, embed, template, set, animate";
const REMOVED_ATTRIBUTES = /^on|(^|:)(href|src|srcset|action|formaction|poster|background|ping|attributionsrc)$/;

// Returns null for a page that hides something from the cleaning, which only shows once it is parsed again.
export function inertHtml(source) {
  const page = parse(source);
  clean(page);
  const cleaned = `<!doctype html>${page.documentElement.outerHTML}`;
  return clean(parse(cleaned)) === 0 ? cleaned : null;
}

function parse(source) {
  return new DOMParser().parseFromString(source, "text/html");
}

// Returns how much it removed.
function clean(page) {
  const elements = [...page.querySelectorAll(REMOVED_ELEMENTS)];
  for (const element of elements) element.remove();
  const attributes = [...page.querySelectorAll("*")].flatMap(element => [...element.attributes].filter(leadsOut));
  for (const attribute of attributes) attribute.ownerElement.removeAttributeNode(attribute);
  return elements.length + attributes.length;
}

function leadsOut({ name, value, ownerElement }) {
  const isEmbedded = name === "src" && value.startsWith("data:image/");
  const isOwnShape = ownerElement.localName === "use" && value.startsWith("#");
  return REMOVED_ATTRIBUTES.test(name) && !isEmbedded && !isOwnShape;
}
