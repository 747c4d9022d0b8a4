import { inject } from "vitest";

/** Chooses how many seeds or cases a test tries: `few` in `npm test`, and `all` in `npm run test:full`. */
export const byDepth = (few, all) => (inject("isFull") ? all : few);
