// Colours comments, strings, numbers and common keywords. Each pattern reads a text once, whatever it holds.
import { html } from "page/html.js";

const MAX_CHARACTERS = 100_000;
const KEYWORDS = `and as async await break case catch class const continue def do done elif else esac except export
  false False fi finally fn for from func function if import in lambda let new None not null or pub raise return struct
  then throw true True try var while with yield SELECT FROM WHERE JOIN GROUP ORDER BY AS ON`.split(/\s+/);

const STRING = /"""[^]*?(?:"""|$)|"(?:[^"\\\n]|\\.)*"?|(?<!\w\w)'(?:[^'\\\n]|\\.)*'?/;
const NUMBER = /(?<![\w./-])\d[\d._]*(?![\w./-])|(?<=\s)--?[a-z][\w-]*/;
const KEYWORD = new RegExp(`(?<![\\w./-])(?:${KEYWORDS.join("|")})(?![\\w./-])`);
const TOKEN_KINDS = ["comment", "string", "number", "keyword"];

function syntax(comment, keyword = KEYWORD) {
  return new RegExp([comment, STRING, NUMBER, keyword].map(pattern => `(${pattern.source})`).join("|"), "g");
}

const SYNTAXES = [
  ["py python sh bash shell zsh console yaml yml toml r rb ruby dockerfile", syntax(/(?<!\S)#.*/)],
  ["js mjs jsx javascript ts tsx typescript json jsonl c h cpp cs java go rs rust css", syntax(/(?<!:)\/\/.*|\/\*[^]*?(?:\*\/|$)/)],
  ["sql lua", syntax(/--.*/)],
  ["html htm xml svg", syntax(/<!--[^]*?(?:-->|$)/, /<\/?[\w:-]+>?/)],
];

// The language is a name or a file's suffix.
export function highlighted(text, language = "") {
  const [, pattern] = SYNTAXES.find(([names]) => names.split(" ").includes(language.toLowerCase())) ?? [];
  if (!pattern || text.length > MAX_CHARACTERS) return text;
  const pieces = [];
  let position = 0;
  for (const match of text.matchAll(pattern)) {
    const kind = TOKEN_KINDS[match.slice(1).findIndex(Boolean)];
    pieces.push(text.slice(position, match.index), html`<span class="token-${kind}">${match[0]}</span>`);
    position = match.index + match[0].length;
  }
  return [...pieces, text.slice(position)];
}

export function languageOf(path) {
  return String(path).split(/[./]/).at(-1);
}
