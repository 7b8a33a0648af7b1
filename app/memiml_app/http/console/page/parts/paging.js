// Moving through a long list.

import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Button } from "./controls.js";
import { number } from "./format.js";
import { html } from "./html.js";

/**
 * A list with "Previous" and "Next" below it. A new page starts at its top.
 * `page` is the one that is loaded, which is behind `paging` while the next is on its way.
 */
export function Paged({ paging, page, label, children }) {
  const top = useRef();
  const wasTurned = useRef(false);
  const isTurning = page.number !== paging.number;
  const turn = (move) => () => {
    wasTurned.current = true;
    move();
  };

  useLayoutEffect(() => {
    if (!wasTurned.current) return;
    wasTurned.current = false;
    top.current.focus({ preventScroll: true });
    top.current.scrollIntoView({ block: "start" });
  }, [page.number]);

  return html`
    <div ref=${top} class="paged" tabindex="-1">${children}</div>
    ${(page.number > 1 || page.next) && html`
      <nav class="pager" aria-label="Pages of ${label}">
        <${Button} off=${isTurning || page.number === 1} onClick=${turn(paging.back)}>Previous<//>
        <span class="faint">Page ${page.number}</span>
        <${Button} off=${isTurning || !page.next} onClick=${turn(() => paging.forward(page.next))}>Next<//>
      </nav>`}`;
}

/** The first few of `items`, and a button that shows more. */
export function useFirst(items, step) {
  const [most, setMost] = useState(step);
  const left = items.length - most;
  const more = left > 0 && html`
    <${Button} class="more" onClick=${() => setMost(most * 3)}>Show more (${number(left)} left)<//>`;
  return [items.slice(0, most), more];
}
