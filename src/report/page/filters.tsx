/** A field that is left out admits everything. A null version is that of traces that name none. */
export interface Filter {
  evaluator?: string;
  version?: string | null;
}

export const admits = (
  { evaluator, version }: Filter,
  failure: { failed: string[]; version: string | null },
): boolean =>
  (evaluator === undefined || failure.failed.includes(evaluator)) &&
  (version === undefined || failure.version === version);

interface ChoiceProps<T> {
  label: string;
  options: [value: T, text: string][];
  value: T;
  onChange: (value: T) => void;
}

export function Choice<T>({ label, options, value, onChange }: ChoiceProps<T>) {
  return (
    <label>
      {label}
      <select onChange={(event) => onChange(options[event.currentTarget.selectedIndex]![0])}>
        {options.map(([option, text]) => (
          <option selected={option === value}>{text}</option>
        ))}
      </select>
    </label>
  );
}
