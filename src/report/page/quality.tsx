// "How good is it?": one rate for each evaluator, with the other figures explained under it.
import type { ComponentChildren } from "preact";
import type { Measure } from "../../results/measure.ts";
import type { Slice } from "../../results/rollups/schema.ts";
import { appliesToNone, isLow } from "../health.ts";
import { Agreement } from "./agreement.tsx";
import { compact, count, moment, percent, plural } from "./format.ts";
import { IntervalBar, RateText, Table, type Tone } from "./parts.tsx";
import { listChecks, listScores, hasEvaluator, nounOf, type Place, type View } from "./place.ts";

/** Where the sample gives no estimate, its bare counts stand in, and never as a percentage. */
function Figure({ score }: { score: Measure | undefined }) {
  if (score && appliesToNone(score)) return <span class="muted">applies to no pick</span>;
  const rate = score?.rate;
  if (rate) return <RateText rate={rate} />;
  const scored = score ? score.passed + score.failed : 0;
  if (!score || scored === 0) return <span class="muted">no verdicts</span>;
  return (
    <span class="rate">
      <b>{compact(score.passed)}</b> <span class="muted">of {compact(scored)} picks</span>
    </span>
  );
}

interface TilesProps {
  view: View;
  place: Place;
  slice: Slice;
  /** The last day of the same traffic, if `slice` is longer. */
  day?: Slice;
  explain?: (score: Measure) => ComponentChildren;
}

/** Beside a judge's scores, a check gets a tile only if it has an alert or is chosen. */
export function Tiles({ view, place, slice, day, explain }: TilesProps) {
  const isAlerting = (score: Measure) => view.alerts.some(({ evaluator }) => evaluator === score.name);
  const checks = listChecks(slice).filter(
    (score) => listScores(slice).length === 0 || isAlerting(score) || score.name === place.evaluator,
  );
  return (
    <div class={explain ? "tiles explained" : "tiles"}>
      {[...listScores(slice), ...checks]
        .filter((score) => hasEvaluator(place, { evaluator: score.name }))
        .map((score) => {
          const rate = appliesToNone(score) ? null : score.rate;
          const hasFigure = rate !== null || score.passed + score.failed > 0;
          const recent = day?.measures.find(({ name, series }) => name === score.name && series === score.series);
          const isPoor = isLow(score) || (recent !== undefined && isLow(recent));
          const tone: Tone = isAlerting(score) && place.version === undefined ? "bad" : isPoor ? "warn" : "plain";
          return (
            <div class={`tile ${tone}`}>
              <p class="name">{score.name}</p>
              <p class="figure">
                <Figure score={score} />
              </p>
              {rate ? <IntervalBar rate={rate} /> : hasFigure && <p class="caveat">no estimate</p>}
              {hasFigure && recent && recent.from > score.from && (
                <p>
                  <span class="muted">Last 24 hours</span> <Figure score={recent} />
                </p>
              )}
              {checks.includes(score) ? (
                <p class="muted">
                  Free check: {count(score.failed)} of {count(score.passed + score.failed)} failed
                </p>
              ) : (
                explain?.(score)
              )}
            </div>
          );
        })}
    </div>
  );
}

function explainMissingRate({ passed, failed, skipped, lost }: Measure): string {
  if (passed + failed > 0) return "These picks were not drawn by a known chance, so they give no rate for all traffic.";
  if (lost > 0) return `The judge failed or gave no verdict on ${plural(lost, "pick")}.`;
  if (skipped > 0) return `This evaluator applies to none of the ${plural(skipped, "pick")}.`;
  return "No trace could be judged.";
}

function Explanation({ score, slice, noun }: { score: Measure; slice: Slice; noun: string }) {
  const { passRate, rate: successRate, passed, failed, traffic } = score;
  if (!passRate) return <p class="why">{explainMissingRate(score)}</p>;
  const crashed = successRate ? 1 - passRate.traffic / successRate.traffic : 0;
  return (
    <details class="why">
      <summary>
        From {plural(passed + failed, "judged pick")}
        <span class="unseen"> of {score.name}</span>
      </summary>
      <ul>
        <li>
          The judge passed <b>{count(passed)}</b> of {plural(passed + failed, "pick")}, which lean to the unusual.
        </li>
        <li>
          Weighted to traffic, that is a pass rate of <RateText rate={passRate} />.
        </li>
        <li>
          {crashed > 1e-4 ? (
            <>
              In <b>{percent(crashed)}</b> of {noun}s the agent crashed or gave no answer. Those count as failures.
            </>
          ) : (
            "The agent never crashed, so that is the success rate too."
          )}
        </li>
        {passRate.traffic < 0.9 * traffic && (
          <li>
            The pass rate speaks for {percent(passRate.traffic / traffic)} of traffic. The rest was broken, not
            applicable or not judged.
          </li>
        )}
        {score.from > slice.from && <li>It starts on {moment(score.from)}, with this judge and prompt.</li>}
      </ul>
    </details>
  );
}

export const AddJudge = () => (
  <p class="notice">
    <b>No judge scored these traces,</b> so the figures are the free checks, which look at every trace read. For a
    success rate, set <code>SPOTCHECK_JUDGE_URL</code> and <code>SPOTCHECK_JUDGE_MODEL</code> for any OpenAI-compatible
    API, or <code>AZURE_AI_PROJECT_ENDPOINT</code> and <code>AZURE_AI_MODEL_DEPLOYMENT_NAME</code> for Foundry, and run
    again.
  </p>
);

export function Quality(props: TilesProps & { isUnjudged: boolean; children: ComponentChildren }) {
  const { view, place, slice, isUnjudged } = props;
  const isJudged = listScores(slice).length > 0;
  const checks = isJudged && place.evaluator === undefined ? listChecks(slice) : [];
  return (
    <>
      <Tiles {...props} explain={(score) => <Explanation {...{ score, slice }} noun={nounOf(view)} />} />
      {props.children}
      {isUnjudged && <AddJudge />}
      {listScores(slice).some((score) => hasEvaluator(place, { evaluator: score.name })) && (
        <Agreement {...{ view, place }} />
      )}
      {checks.length > 0 && (
        <>
          <h3>Free checks, on every trace read</h3>
          <Table
            head={["Check", "Pass rate", "Passed", "Failed"]}
            rows={checks.map((score) => [
              score.name,
              <Figure score={score} />,
              count(score.passed),
              count(score.failed),
            ])}
          />
        </>
      )}
    </>
  );
}
