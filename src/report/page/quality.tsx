// "How good is it?": one rate for each evaluator, with the other figures explained under it.
import type { ComponentChildren } from "preact";
import type { Measure } from "../../results/measure.ts";
import type { Slice } from "../../results/rollups/schema.ts";
import { type CalibrationView, isLow } from "../model.ts";
import { compact, count, moment, percent, plural } from "./format.ts";
import { Badge, Copyable, IntervalBar, quote, RateText, Scope, Table, type Tone } from "./parts.tsx";
import { listChecks, listScores, hasEvaluator, nounOf, type Place, type View } from "./place.ts";

/** Where the sample gives no estimate, its bare counts stand in, and never as a percentage. */
function Figure({ score }: { score: Measure | undefined }) {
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
          const rate = score.rate;
          const recent = day?.measures.find(({ name, series }) => name === score.name && series === score.series);
          const isPoor = isLow(score) || (recent !== undefined && isLow(recent));
          const tone: Tone = isAlerting(score) && place.version === undefined ? "bad" : isPoor ? "warn" : "plain";
          return (
            <div class={`tile ${tone}`}>
              <p class="name">{score.name}</p>
              <p class="figure">
                <Figure score={score} />
              </p>
              {rate ? <IntervalBar rate={rate} /> : <p class="caveat">no estimate</p>}
              {recent && recent.from > score.from && (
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

function Explanation({ score, slice, noun }: { score: Measure; slice: Slice; noun: string }) {
  const { passRate, rate: successRate, passed, failed, traffic } = score;
  if (!passRate)
    return successRate ? (
      <p class="why">Every trace was broken, so none was judged.</p>
    ) : (
      <p class="why">These picks were not drawn by a known chance, so they give no rate for all traffic.</p>
    );
  const crashed = successRate ? 1 - passRate.traffic / successRate.traffic : 0;
  return (
    <ul class="why">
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
          The pass rate speaks for {percent(passRate.traffic / traffic)} of traffic. The rest was broken, not applicable
          or not judged.
        </li>
      )}
      {score.from > slice.from && <li>It starts on {moment(score.from)}, with this judge and prompt.</li>}
    </ul>
  );
}

const TRUST: Record<string, [Tone, string]> = {
  trusted: ["good", "Agrees with people"],
  partly: ["warn", "Partly agrees"],
  untrusted: ["bad", "Disagrees with people"],
};

function Agreement({ view, place }: { view: View; place: Place }) {
  const all = view.findings?.calibrations.filter((one) => hasEvaluator(place, one)) ?? [];
  if (all.length === 0) {
    const evaluator =
      place.evaluator ?? ("run" in view ? view.tally : view.past?.week.tally)?.measures[0]?.name ?? "NAME";
    return (
      <p class="hint">
        These rates are the judge’s opinion. Label about 100 picks to see how far it agrees with people, and get a
        corrected rate:{" "}
        <Copyable
          what="the command"
          text={`spotcheck review --agent ${quote(view.name)} --evaluator ${quote(evaluator)} --file review.html`}
        />
      </p>
    );
  }
  const toRow = ({ evaluator, labelled, agreement, kappa, passRate, correctedRate, trust }: CalibrationView) => {
    const [tone, text] = TRUST[trust.level] ?? ["plain", "Too few labels"];
    return [
      evaluator,
      passRate ? <RateText rate={passRate} /> : "–",
      correctedRate ? <RateText rate={correctedRate} /> : "–",
      `${percent(agreement ?? 0)} of ${plural(labelled, "label")}`,
      kappa?.toFixed(2) ?? "–",
      <Badge tone={tone}>{text}</Badge>,
    ];
  };
  return (
    <div class="agreement">
      <h3>
        The judge against people{" "}
        <Scope of={[place.range !== undefined && "7 days", place.version !== undefined && "all versions"]} />
      </h3>
      <Table
        head={["Evaluator", "Judge’s pass rate", "Corrected by labels", "Agreement", "Kappa", "The judge"]}
        rows={all.map(toRow)}
      />
      {all.map(({ evaluator, trust, notes }) => (
        <p class="hint">
          <b>{evaluator}:</b> {[trust.message, ...notes].join(" ")}
        </p>
      ))}
    </div>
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
