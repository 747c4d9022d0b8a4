// Gives a share of the budget to what end users disliked. Those picks are taken out of the pool before the others are
// drawn, and stand only for themselves, so the estimate stays unbiased however users choose what to rate.
import { type DrawOptions, drawSample, type Pick } from "../sampling/draw.ts";
import type { ClosedPool } from "../sampling/pool.ts";
import { shuffled } from "../sampling/random.ts";

export function drawWithFeedback(pool: ClosedPool, options: DrawOptions, feedbackShare: number): Pick[] {
  const { budget, randomShare, seed } = options;
  const disliked = feedbackShare > 0 && pool.units.length > budget ? pool.units.filter((unit) => unit.disliked) : [];
  // One random pick always stays, because there is no estimate without it.
  const most = Math.min(Math.max(1, Math.round(budget * feedbackShare)), budget - Number(randomShare > 0));
  const chosen = new Set(shuffled(disliked, `feedback ${seed}`).slice(0, Math.max(0, most)));
  if (chosen.size === 0) return drawSample(pool, options);

  const picks = drawSample({ ...pool, units: [...chosen] }, { ...options, budget: chosen.size }).map((pick): Pick => ({
    ...pick,
    pickedAs: "feedback",
    weight: randomShare > 0 ? pick.weight : null,
  }));
  // They take the place of diverse picks first, so that the random draw keeps its size.
  const rest = { ...pool, units: pool.units.filter((unit) => !chosen.has(unit)) };
  const left = budget - chosen.size;
  const restShare = Math.min(1, Math.max(Math.round(budget * randomShare), Number(randomShare > 0)) / left);
  return [...picks, ...drawSample(rest, { ...options, budget: left, randomShare: restShare })];
}
