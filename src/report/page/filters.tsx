import { go, type Place, replacePlace } from "./place.ts";

export type Option = [value: string | undefined, text: string];

export function Choice({
  label,
  name,
  options,
  place,
  resets,
}: {
  label: string;
  name: keyof Place;
  options: Option[];
  place: Place;
  resets?: Place;
}) {
  return (
    <label>
      {label}
      <select
        value={Math.max(
          0,
          options.findIndex(([value]) => value === place[name]),
        )}
        onChange={(event) => go({ ...place, ...resets, [name]: options[event.currentTarget.selectedIndex]![0] })}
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
    onInput={(event) => replacePlace({ ...place, q: event.currentTarget.value || undefined, example: undefined })}
  />
);

const fold = (text: string): string =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase();

/** Whether the text has every word of the search, whatever their case and accents. */
export function matchesSearch({ q }: Place, getText: () => string): boolean {
  if (!q) return true;
  const text = fold(getText());
  return fold(q)
    .split(/\s+/)
    .every((word) => text.includes(word));
}
