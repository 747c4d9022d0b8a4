// Redraws the page as its address changes, and puts the reader where a link leads or where Back had left them.
import { focusOn } from "./parts.tsx";
import { type Place, readPlace } from "./place.ts";

/** A served list arrives later than its page, and a link to one of its picks waits this long for it. */
const WAIT_MS = 10_000;

/** As after any link, the keyboard and a screen reader go on from what the link led to. */
const focusSection = ({ section }: Place): boolean => section !== undefined && focusOn(`#${CSS.escape(section)}`);

function focusExample(): void {
  const { hash } = location;
  const tryFocus = () => location.hash !== hash || focusOn(".examples :is([aria-expanded=true], .example, .notice)");
  if (tryFocus()) return;
  const observer = new MutationObserver(() => tryFocus() && observer.disconnect());
  observer.observe(document.body, { childList: true, subtree: true });
  setTimeout(() => observer.disconnect(), WAIT_MS);
}

/** `show` draws a place, and returns what tells its page from the others. */
export function followAddress(show: (place: Place) => string): void {
  // The browser would restore the position before the page is drawn, and so at the wrong height.
  history.scrollRestoration = "manual";
  const positions = new Map<unknown, number>();
  let [entry, page]: [unknown, string | undefined] = [undefined, undefined];

  function arrive(): void {
    // For an empty fragment the browser has already gone to the top, and the last scroll event has the position.
    if (location.hash) positions.set(entry, scrollY);
    if (history.state === null) history.replaceState(Math.random(), "");
    const [place, before] = [readPlace(), page];
    [entry, page] = [history.state as unknown, show(place)];
    const position = positions.get(entry);
    if (position !== undefined) {
      if (page !== before) focusOn("h1");
      scrollTo(0, position);
    } else if (page !== before && place.example !== undefined) focusExample();
    else if (!focusSection(place) && page !== before && before !== undefined) {
      focusOn("h1");
      scrollTo(0, 0);
    }
  }
  arrive();
  addEventListener("hashchange", arrive);
  addEventListener("scroll", () => history.state === entry && positions.set(entry, scrollY));
  // A link to the address that is already shown changes nothing, so the browser tells of no change.
  addEventListener("click", ({ target }) => {
    if ((target as Element).closest("a")?.href === location.href) focusSection(readPlace());
  });
}
