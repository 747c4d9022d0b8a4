import type { Agent } from "../config/agent.ts";
import { chosenJudge, defineSeries, seriesId } from "../config/evaluators.ts";
import type { SeriesDefinition } from "../model/series.ts";
import { describeQuestion } from "./chat/prompt.ts";

export const listSeriesDefinitions = (agent: Agent): SeriesDefinition[] =>
  agent.evaluators.map((setting) => {
    const { name, judgeModel: model, promptVersion, judge: _judge, ...settings } = defineSeries(setting, agent);
    const judge = chosenJudge(setting, agent);
    const own = "criteria" in setting ? setting.criteria : "prompt" in setting ? setting.prompt : undefined;
    return {
      format: 1,
      series: seriesId(setting, agent),
      name,
      judge,
      model,
      promptVersion,
      criteria: own ?? (judge === "chat" ? describeQuestion(setting, agent.unit).text : undefined),
      settings: { ...settings, ...("examples" in setting && { examples: setting.examples.length }) },
    };
  });
