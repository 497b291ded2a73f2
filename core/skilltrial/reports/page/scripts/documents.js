// Gives a component the document of a name, and keeps it up to date while a server is the source.
import { useLayoutEffect, useState } from "preact/hooks";
import { isServed, source } from "page/sources.js";

const POLLING_MS = 600;
const MAX_REMEMBERED = 100;
const remembered = new Map(); // With these, Back draws a view at once.

async function read(name) {
  const known = remembered.get(name);
  const answer = known && !isServed ? known : await source.read(name, known);
  remembered.delete(name);
  remembered.set(name, answer);
  if (remembered.size > MAX_REMEMBERED) remembered.delete(remembered.keys().next().value);
  return answer.value;
}

// Returns `value` and `error`. The last value stays through an error, and until that of a new name has come, so that
// the reader keeps their place. A component that must not show the old one needs a key.
export function useDocument(name, { follows = true } = {}) {
  const [value, setValue] = useState(() => remembered.get(name)?.value);
  const [error, setError] = useState();

  useLayoutEffect(() => {
    if (!name) return;
    let isWanted = true;
    let timer;

    async function refresh() {
      const outcome = await read(name).then(fresh => ({ fresh }), failure => ({ failure }));
      if (!isWanted) return;
      if (outcome.fresh) setValue(outcome.fresh);
      setError(outcome.failure?.message);
      if (isServed && (follows || outcome.failure)) schedule();
    }

    function schedule() {
      timer = setTimeout(() => (document.hidden ? schedule() : refresh()), POLLING_MS);
    }

    refresh();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [name, follows]);

  return name ? { value, error } : {};
}
