import { createHash } from "node:crypto";
import { toEmbeddedJson, type Report } from "./model.ts";
import { script, style } from "./page-bundle.js";

const hashForPolicy = (text: string): string => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

interface Page {
  /** What the page is, and the id of the element that holds its data. */
  name: string;
  script: string;
  style: string;
  data: unknown;
}

/** A whole page. Users' text enters it as JSON alone, and the policy lets nothing run or load but our own code. */
export const renderDocument = ({ name, script, style, data }: Page): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${hashForPolicy(script)}; style-src ${hashForPolicy(style)}; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<link rel="icon" href="data:,">
<title>Spotcheck</title>
<style>${style}</style>
</head>
<body>
<noscript>This ${name} needs JavaScript. It makes no request: all that it shows is in this file.</noscript>
<div id="page"></div>
<script type="application/json" id="${name}">${toEmbeddedJson(data)}</script>
<script>${script}</script>
</body>
</html>
`;

export const renderPage = (report: Report): string => renderDocument({ name: "report", script, style, data: report });
