type Method = (...args: never[]) => Promise<unknown>;

/** A port whose adapter is loaded at its first call, so that a command does not parse the SDKs that it leaves unused. */
export function lazyAdapter<Port extends Record<keyof Port, Method>>(
  methods: Record<keyof Port, true>,
  load: () => Promise<Port>,
): Port {
  let loading: Promise<Port> | undefined;
  const forward =
    (name: keyof Port): Method =>
    async (...args) =>
      (await (loading ??= load()))[name](...args);
  return Object.fromEntries(Object.keys(methods).map((name) => [name, forward(name as keyof Port)])) as Port;
}
