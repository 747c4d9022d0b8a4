// Tells a failure from an exception that a framework raises to steer a run.
import { getText, type Span } from "./span.ts";

/** These pause a run for approval or input, pass control on, or stop it on purpose. */
const CONTROL_FLOW = Object.values({
  langGraph: ["GraphInterrupt", "NodeInterrupt", "GraphBubbleUp", "GraphDrained", "ParentCommand"],
  pydanticAi: ["ApprovalRequired", "CallDeferred"],
  agentFramework: ["MiddlewareTermination", "UserInputRequiredException", "WorkflowInterrupted"],
  strands: ["InterruptException"],
  googleAdk: ["NodeInterruptedError"],
  llamaIndex: ["WaitingForEvent"],
  crewAi: ["HumanFeedbackPending"],
  agno: ["StopAgentRun"],
}).flat();
/** Python raises these when a stream is closed. They are no crash, but neither do they excuse a missing answer. */
const STREAM_ENDS = ["GeneratorExit", "StopIteration", "StopAsyncIteration"];

/** These say nothing. Microsoft's LangChain tracer gives every error the second, and the real one in the status message. */
const VAGUE_TYPES = ["_OTHER", "Exception"];

/** LangGraph's exceptions print only their payload, which is all that a status message then holds. */
const PRINTED_PAYLOAD = /^[([]?(Interrupt\(value=|Command\((graph|update|goto)=)/;

const TYPE_NAME = /^(?:<class ')?(?:\w+\.)*(\w{1,64})(?:'>)?$/;
const TYPE_IN_MESSAGE = /^(?:\w+\.)*(\w{1,54}(?:Error|Exception))\b/;

/** A cause is a type, with or without its module, or a status message that begins with the name. */
function isNamed(cause: string, name: string): boolean {
  const type = /^(?:<class ')?([\w.]*)/.exec(cause)![1]!;
  return (
    type === name || type.endsWith(`.${name}`) || (cause.startsWith(name) && !/[\w.]/.test(cause[name.length] ?? ""))
  );
}

export interface SpanError {
  /** The error's type, if the span failed. */
  failure?: string;
  /** The name of its exception's class, if the span gives one. Unlike a message, that holds no user's text. */
  exception?: string;
  /** The name of the harmless exception with which the span stopped on purpose. */
  stoppedBy?: string;
}

const NO_ERROR: SpanError = {};

/** An error is harmless only if every type that the span names is, so that an interrupt never hides a crash. */
export function readError(span: Span, harmlessErrors: string[] = []): SpanError {
  const type = getText(span.attributes, "error.type");
  const failed = !!type || span.failed;
  // OpenInference records some harmless exceptions and still sets the status OK.
  if (!failed && !span.exceptions) return NO_ERROR;
  const { exceptions = [], statusMessage = "" } = span;
  const types = type && !VAGUE_TYPES.includes(type) ? [type, ...exceptions] : exceptions;
  const payload = PRINTED_PAYLOAD.exec(statusMessage)?.[1];
  const causes =
    types.length > 0 ? types : [payload ? (payload[0] === "I" ? "GraphInterrupt" : "ParentCommand") : statusMessage];
  const harmless = [...CONTROL_FLOW, ...harmlessErrors, ...STREAM_ENDS];
  const names = causes.map((cause) => harmless.find((name) => isNamed(cause, name)));
  if (names.includes(undefined)) {
    const cause = causes[names.indexOf(undefined)]!.slice(0, 200);
    const exception = (types.length > 0 ? TYPE_NAME : TYPE_IN_MESSAGE).exec(cause)?.[1];
    return failed ? { failure: type ?? "error", ...(exception && { exception }) } : NO_ERROR;
  }
  return { stoppedBy: names.find((name) => !STREAM_ENDS.includes(name!)) };
}
