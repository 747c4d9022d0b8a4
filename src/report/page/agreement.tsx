// How far the judge agrees with people's labels, and the rates that those correct.
import { isoTime } from "../../util/time.ts";
import type { CalibrationView } from "../model.ts";
import { percent, plural } from "./format.ts";
import { Badge, Command, Problem, RateText, Scope, Table, type Tone } from "./parts.tsx";
import {
  getTally,
  hasEvaluator,
  linkTo,
  listConditions,
  listScores,
  type Place,
  placeOfView,
  type View,
} from "./place.ts";
import { session, useServer } from "./source.ts";

/** Labels are drawn and graded over a period, which for an adhoc run is its own window. */
export function toReviewScope(view: View, place: Place) {
  const where = listConditions({ ...place, issue: undefined });
  return {
    ...("run" in view && { from: isoTime(view.tally.from), to: isoTime(view.tally.from + 1) }),
    ...(where.length > 0 && { where }),
  };
}

const TRUST: Record<string, [Tone, string]> = {
  trusted: ["good", "Agrees with people"],
  partly: ["warn", "Partly agrees"],
  untrusted: ["bad", "Disagrees with people"],
};

function Invitation({ view, place, children }: { view: View; place: Place; children: string }) {
  if (session) {
    const link = linkTo({ ...placeOfView(view), version: place.version, review: "" });
    return session.canLabel && place.review === undefined ? <a href={link}>{children}</a> : null;
  }
  return <Command name="serve" />;
}

export function Agreement({ view, place }: { view: View; place: Place }) {
  const scope = toReviewScope(view, place.review === undefined ? { version: place.version } : place);
  const { data, error } = useServer<CalibrationView[]>(view.name, "calibration", scope);
  const own = listScores(getTally(view)!);
  // Other runs may share an adhoc run's window, and their rate is not to be shown as this one's.
  const isOwn = ({ evaluator, passRate }: CalibrationView) =>
    !("run" in view) ||
    scope.where !== undefined ||
    own.some((one) => one.name === evaluator && one.passRate?.estimate.toFixed(4) === passRate?.estimate.toFixed(4));
  const all = (data?.filter(isOwn) ?? view.findings?.calibrations ?? []).filter((one) => hasEvaluator(place, one));
  if (all.length === 0) {
    return (
      <p class="hint">
        These rates are the judge’s opinion. About 100 labels show how far it agrees with people, and correct them.{" "}
        <Invitation {...{ view, place }}>Label picks</Invitation> {error}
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
        <Scope
          of={[
            place.range !== undefined && "7 days",
            data ? scope.where?.join(", ") : place.version !== undefined && "all versions",
          ]}
        />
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
      <Problem>{error}</Problem>
      <p class="hint">
        <Invitation {...{ view, place }}>Label more picks</Invitation>
      </p>
    </div>
  );
}
