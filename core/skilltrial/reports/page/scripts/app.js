// The frame around every view, and the choice of the view.
import { useErrorBoundary, useLayoutEffect, useRef } from "preact/hooks";
import { addressOf, amendAddress, hrefOf } from "page/address.js";
import { useDocument } from "page/documents.js";
import { html } from "page/html.js";
import { Icon } from "page/parts/icons.js";
import { Notice, Pending } from "page/parts/notices.js";
import { CatalogView } from "page/views/catalog.js";
import { SkillView } from "page/views/skill.js";
import { StudyView } from "page/views/study.js";

export function App({ address }) {
  const { value: catalog, error } = useDocument("catalog");
  const main = useRef();
  const place = JSON.stringify([address.skill, address.view, address.caseId, address.study]);
  useOnlySkill(catalog);
  useFocusOnArrival(main, place);
  useLayoutEffect(() => {
    if (catalog) document.title = titleOf(address, catalog);
  }, [place, catalog?.title]);

  return html`
    <button class="skip" onClick=${() => main.current.focus()}>Skip to the content</button>
    <header class="top">
      <${Breadcrumbs} address=${address} catalog=${catalog} />
      <${SourceState} catalog=${catalog} error=${error} />
    </header>
    <main ref=${main} tabindex="-1" class=${`${address.view}-view`}>
      ${catalog && error && html`<${Notice} kind="failed" title="This may be out of date." causes=${[error]} />`}
      ${catalog
        ? html`<${View} key=${address.skill} address=${address} catalog=${catalog} />`
        : html`<${Pending} error=${error} />`}
    </main>
  `;
}

function View({ address, catalog }) {
  const [fault] = useErrorBoundary(console.error);
  if (fault) return html`<${Notice} kind="failed" title="This view could not be drawn." causes=${[String(fault)]} />`;
  const Chosen = address.skill ? SkillView : address.study ? StudyView : CatalogView;
  return html`<${Chosen} address=${address} catalog=${catalog} />`;
}

function titleOf({ skill, view, caseId, study }, catalog) {
  if (!skill) return (catalog.studies.find(each => each.id === study) ?? catalog).title;
  return view === "result" ? `Skill Lift: ${skill}` : `${skill}: ${caseId ?? view}`;
}

// A catalog of one skill opens on that skill, unless that would hide a routing or an improvement.
function useOnlySkill(catalog) {
  const isRead = Boolean(catalog?.results.length) && !catalog.unreadSkills && !catalog.studies.length;
  useLayoutEffect(() => {
    if (isRead && !location.hash && new Set(catalog.results.map(row => row.skill)).size === 1) {
      amendAddress({ ...addressOf(catalog.results[0], catalog), view: "result" });
    }
  }, [isRead]);
}

// A link that led here has gone from the page, so the keyboard and a screen reader start again at the content.
function useFocusOnArrival(main, place) {
  const isFirst = useRef(true);
  useLayoutEffect(() => {
    if (!isFirst.current && document.activeElement === document.body) main.current.focus({ preventScroll: true });
    isFirst.current = false;
  }, [place]);
}

function Breadcrumbs({ address: { skill, agent, run, view, caseId, study }, catalog }) {
  return html`
    <nav aria-label="Breadcrumbs">
      <a class="brand" href="#/"><${Icon} name="logo" />skilltrial</a>
      ${(skill || study) && html`<a href="#/">All ${catalog?.noun ?? "skill"}s</a>`}
      ${skill && html`<a href=${hrefOf({ skill, agent, run })}><bdi>${skill}</bdi></a>`}
      ${skill && view !== "result" && html`<span aria-current="page"><bdi>${caseId ?? view}</bdi></span>`}
    </nav>
  `;
}

function SourceState({ catalog, error }) {
  if (catalog?.isShared) return html`<span class="source">Shared report</span>`;
  if (!catalog?.isLive) return null;
  return html`<span role="status" class="source live ${error ? "harms" : "helps"}">${error ? "Offline" : "Live"}</span>`;
}
