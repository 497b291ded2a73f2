// Keeps right-to-left text in order. A browser goes by a text's first letter, which may be that of a name such as PDF.
import { html } from "page/html.js";

const RIGHT_TO_LEFT = /[\p{sc=Hebrew}\p{sc=Arabic}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;
const CHARACTERS_READ = 2000;

// It gives a value for the attribute dir.
export function directionOf(text = "") {
  const words = text.slice(0, CHARACTERS_READ).match(/[\p{L}\p{M}]+/gu) ?? [];
  return words.filter(word => RIGHT_TO_LEFT.test(word)).length > words.length / 2 ? "rtl" : "auto";
}

// A line of the page's own words, which may go on after a colon with those of a user or an agent.
export function Quoting({ text }) {
  const first = typeof text === "string" ? text.search(RIGHT_TO_LEFT) : -1;
  if (first < 0) return text;
  const [label] = text.slice(0, first).match(/^(?:[^]*: )?/);
  const quoted = text.slice(label.length);
  return html`${label}<bdi dir=${directionOf(quoted)}>${quoted}</bdi>`;
}
