// All that the reader has chosen is in the address, by name, so that links, reloading, Back and Forward keep it:
//
//   #/?filter=pdf&sort=-lift
//   #/?study=ID
//   #/skill/NAME?agent=AGENT&run=RUN
//   #/skill/NAME/case/ID?agent=AGENT&attempt=2
//   #/skill/NAME/history
//   #/skill/NAME/changes?old=RUN&run=RUN

// In place of a run's id, this follows the newest run, even if that is only of chosen cases.
export const NEWEST = "newest";

export function currentAddress() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  const [kind, skill, view = "result", caseId] = path.split("/").map(decoded);
  const options = Object.fromEntries(new URLSearchParams(query));
  return kind === "skill" && skill ? { ...options, skill, view, caseId } : { ...options, view: "catalog" };
}

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // Someone typed a bare percent sign.
  }
}

export function hrefOf({ skill, view = "result", caseId, ...options }) {
  const parts = skill === undefined ? [] : ["skill", skill];
  if (skill !== undefined && view !== "result") parts.push(view);
  if (view === "case") parts.push(caseId);
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value)).toString();
  return `#/${parts.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

// The address of a result. It names a run only if it must, so that it otherwise leads to the newest.
export function addressOf(row, catalog) {
  const isCurrent = findRow(catalog.results, { skill: row.skill, agent: row.agent })?.id === row.id;
  return { skill: row.skill, agent: row.agent, run: isCurrent ? undefined : row.run };
}

export function findRow(rows, { skill, agent, run }) {
  return rows.find(row => row.skill === skill && (!agent || row.agent === agent) && (!run || row.run === run));
}

export function hrefWith(changes) {
  return hrefOf({ ...currentAddress(), ...changes });
}

// Changes the view in place, so that Back leaves the view and does not undo each letter of a filter.
export function amendAddress(changes) {
  history.replaceState(history.state, "", hrefWith(changes));
  dispatchEvent(new Event("addressamended"));
}

export function onAddressChange(listener) {
  addEventListener("hashchange", listener);
  addEventListener("addressamended", listener);
}
