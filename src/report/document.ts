import { createHash } from "node:crypto";
import { toEmbeddedJson, type Report } from "./model.ts";
import { script, style } from "./page-bundle.js";

const hashForPolicy = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

const FILE_POLICY = `default-src 'none'; script-src ${hashForPolicy(script)}; style-src ${hashForPolicy(style)}; img-src data:; base-uri 'none'; form-action 'none'`;
/** The server sends this as a header, because a page cannot itself forbid others to frame it. */
export const SERVED_POLICY = `${FILE_POLICY}; connect-src 'self'; frame-ancestors 'none'`;

/** A whole page. Users' text enters it as JSON alone, and the policy lets nothing run or load but our own code. */
export const renderDocument = (name: "report" | "review", data: unknown, isServed = false): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
${isServed ? "" : `<meta http-equiv="Content-Security-Policy" content="${FILE_POLICY}">\n<meta name="referrer" content="no-referrer">`}
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Spotcheck</title>
<style>${style}</style>
</head>
<body>
<noscript>This ${name} needs JavaScript.</noscript>
<div id="page"></div>
<script type="application/json" id="${name}">${toEmbeddedJson(data)}</script>
<script>${script}</script>
</body>
</html>
`;

export const renderPage = (report: Report): string => renderDocument("report", report, report.session !== undefined);
