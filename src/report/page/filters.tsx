import { DAY, utcDate } from "../../util/time.ts";
import { FIRST_PAGE, go, type Place, replacePlace } from "./place.ts";

export type Option = [value: string | undefined, text: string];

export function Choice({
  label,
  name,
  options,
  place,
  toPlace = (value) => ({ [name]: value }),
  chosen = place[name],
}: {
  label: string;
  name: keyof Place;
  options: Option[];
  place: Place;
  /** For a choice that sets more than its own key. */
  toPlace?: (value: string | undefined) => Place;
  chosen?: string | undefined;
}) {
  return (
    <label>
      {label}
      <select
        value={Math.max(
          0,
          options.findIndex(([value]) => value === chosen),
        )}
        onChange={(event) =>
          go({ ...place, ...FIRST_PAGE, ...toPlace(options[event.currentTarget.selectedIndex]![0]) })
        }
      >
        {options.map(([, text], index) => (
          <option value={index}>{text}</option>
        ))}
      </select>
    </label>
  );
}

export const Search = ({ label, place }: { label: string; place: Place }) => (
  <input
    type="search"
    aria-label={label}
    placeholder={label}
    value={place.q ?? ""}
    onInput={(event) => replacePlace({ ...place, q: event.currentTarget.value || undefined, ...FIRST_PAGE })}
  />
);

/** Chooses whole UTC days. The address holds the first instant after the period, and the field shows the day before it. */
export function DayField({ label, name, place }: { label: string; name: "from" | "to"; place: Place }) {
  const isEnd = Number(name === "to");
  const at = Date.parse(place[name] ?? "");
  function choose({ valueAsNumber: day }: HTMLInputElement): void {
    // A year that is still being typed is no period yet.
    if (day < Date.UTC(2000, 0)) return;
    replacePlace({ ...place, ...FIRST_PAGE, [name]: day ? utcDate(day + isEnd * DAY) : undefined });
  }
  return (
    <label>
      {label}
      <input
        type="date"
        max="9998-12-31"
        value={at ? utcDate(at - isEnd) : ""}
        onChange={(event) => choose(event.currentTarget)}
      />
    </label>
  );
}
