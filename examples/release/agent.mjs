// A toy support agent. Yours takes its place: it gets a conversation that ends with the user's request, and answers.
const ANSWERS = [
  [/refund|money back/i, "Refunds reach your card within 5 days."],
  [/parcel|deliver/i, "Parcels arrive in 2 to 4 days."],
  [/password/i, "Choose 'Forgot password' on the sign-in page."],
];

export default async function answer(messages) {
  const request = messages
    .at(-1)
    .content.map(({ text }) => text ?? "")
    .join(" ");
  return ANSWERS.find(([topic]) => topic.test(request))?.[1] ?? "I cannot help with that.";
}
