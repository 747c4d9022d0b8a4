export async function joinPieces(pieces) {
  let text = "";
  for await (const piece of pieces) text += piece;
  return text;
}

/** A store in a Map, with the conditional writes of Blob Storage. */
export function memoryStore() {
  const documents = new Map();
  let writes = 0;
  const store = {
    documents,
    read: async (key) => documents.get(key),
    async write(key, text, ifVersion) {
      if (ifVersion !== undefined && (documents.get(key)?.version ?? null) !== ifVersion) return undefined;
      const version = `v${++writes}`;
      documents.set(key, { text, version });
      return version;
    },
    version: async (key) => documents.get(key)?.version,
    readStream: async (key) => [documents.get(key)?.text ?? ""],
    writeStream: async (key, pieces, ifVersion) => store.write(key, await joinPieces(pieces), ifVersion),
    async remove(key, ifVersion) {
      if (ifVersion === undefined || documents.get(key)?.version === ifVersion) documents.delete(key);
    },
    list: async (prefix) =>
      [...documents.keys()].filter((key) => key.startsWith(prefix)).sort((a, b) => (a < b ? -1 : 1)),
  };
  return store;
}

export const memoryStores = () => ({ results: memoryStore(), state: memoryStore() });
