// How well a judge's verdicts match people's labels. Every label counts once, and a pass is the positive class.
export interface Pair {
  judgePassed: boolean;
  personPassed: boolean;
}

/** A share is null where it has no labels to go by. */
export interface Agreement {
  labelled: number;
  agreement: number | null;
  /** Cohen's kappa: 0 is the agreement of chance, and 1 is perfect. Null if both always said the same one thing. */
  kappa: number | null;
  /** The share of people's passes that the judge passed. */
  sensitivity: number | null;
  /** The share of people's fails that the judge failed. */
  specificity: number | null;
  counts: { bothPassed: number; bothFailed: number; onlyJudgePassed: number; onlyPeoplePassed: number };
}

const divide = (part: number, whole: number): number | null => (whole > 0 ? part / whole : null);

export function measureAgreement(pairs: Pair[]): Agreement {
  const count = (judge: boolean, person: boolean): number =>
    pairs.filter(({ judgePassed, personPassed }) => judgePassed === judge && personPassed === person).length;
  const [bothPassed, bothFailed] = [count(true, true), count(false, false)];
  const [onlyJudgePassed, onlyPeoplePassed] = [count(true, false), count(false, true)];
  const [passes, fails] = [bothPassed + onlyPeoplePassed, bothFailed + onlyJudgePassed];
  return {
    labelled: pairs.length,
    agreement: divide(bothPassed + bothFailed, pairs.length),
    kappa: divide(
      2 * (bothPassed * bothFailed - onlyJudgePassed * onlyPeoplePassed),
      (bothPassed + onlyJudgePassed) * fails + (bothFailed + onlyPeoplePassed) * passes,
    ),
    sensitivity: divide(bothPassed, passes),
    specificity: divide(bothFailed, fails),
    counts: { bothPassed, bothFailed, onlyJudgePassed, onlyPeoplePassed },
  };
}

/** Takes each subject's labels by two or more people. Gives the share of pairs that agree, and Fleiss' kappa. */
export function measureMutualAgreement(subjects: boolean[][]): Pick<Agreement, "agreement" | "kappa"> {
  let [agreeing, passing] = [0, 0];
  for (const labels of subjects) {
    const [size, passes] = [labels.length, labels.filter(Boolean).length];
    agreeing += 1 - (2 * passes * (size - passes)) / (size * (size - 1));
    passing += passes / size;
  }
  const { length } = subjects;
  const byChance = (passing / length) ** 2 + (1 - passing / length) ** 2;
  return { agreement: divide(agreeing, length), kappa: divide(agreeing / length - byChance, 1 - byChance) };
}
