// Orders units so that neighbours have like risks under every evaluator. A systematic draw over that order takes one
// pick from each stretch of it, which stratifies the sample and leaves every unit's chance and weight as they were.
import type { Unit } from "./pool.ts";

/** Risks that vary less than this, as a variance, are one risk. */
const NEGLIGIBLE_VARIANCE = 1e-8;

/**
 * Splits the units at the mean of the risk that varies most among them, the riskier ones first, and each part again (a
 * k-d tree). A part with at most `leafItems` of traffic keeps its order.
 */
export function orderByRisk(indexes: number[], units: Unit[], risks: Float32Array[], leafItems: number): number[] {
  let widest: { risk: Float32Array; mean: number; variance: number } | undefined;
  for (const risk of risks) {
    let items = 0;
    let sum = 0;
    let squares = 0;
    for (const index of indexes) {
      const own = units[index]!.items;
      items += own;
      sum += own * risk[index]!;
      squares += own * risk[index]! ** 2;
    }
    if (items <= leafItems) return indexes;
    const mean = sum / items;
    const variance = squares / items - mean ** 2;
    if (variance > (widest?.variance ?? NEGLIGIBLE_VARIANCE)) widest = { risk, mean, variance };
  }
  if (!widest) return indexes;
  const { risk, mean } = widest;
  const parts = [indexes.filter((index) => risk[index]! > mean), indexes.filter((index) => risk[index]! <= mean)];
  const [riskier, safer] = parts.map((part) => orderByRisk(part, units, risks, leafItems));
  return riskier!.concat(safer!);
}
