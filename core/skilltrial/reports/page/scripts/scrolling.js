// Returns the reader to their place after Back, Forward or a reload. The browser would try before the data has come.

const SAVING_DELAY_MS = 150;
let wanted = null;
let saving;

function save() {
  clearTimeout(saving);
  if (wanted === null) history.replaceState({ scrollY }, "");
}

function restore() {
  if (wanted === null) return;
  scrollTo(0, wanted);
  if (Math.abs(scrollY - wanted) < 1) wanted = null;
}

// The history moves before the page is drawn again. In between, the old view's position must not be saved for the new.
function leave() {
  clearTimeout(saving);
  wanted = history.state?.scrollY ?? 0;
}

function arrive() {
  leave();
  requestAnimationFrame(restore);
}

export function keepScrollPositions() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", leave);
  addEventListener("hashchange", arrive);
  addEventListener("click", save, { capture: true });
  addEventListener("scroll", () => {
    clearTimeout(saving);
    saving = setTimeout(save, SAVING_DELAY_MS);
  });
  for (const input of ["wheel", "keydown", "pointerdown"]) addEventListener(input, () => (wanted = null));
  new ResizeObserver(restore).observe(document.body);
  arrive();
}
