# Copy this to .github/workflows/ in your agent's repository. docs/releases.md explains it.
name: Release gate

on: pull_request

permissions:
  contents: read
  id-token: write

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - name: Install
        run: |
          npm ci
          echo "$PWD/node_modules/.bin" >> "$GITHUB_PATH"
      - uses: azure/login@v2
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          allow-no-subscriptions: true

      # Failures show what a change fixes. Only cases that pass can show what it breaks.
      - name: Export last week's cases
        env:
          SPOTCHECK_STORAGE: ${{ vars.SPOTCHECK_STORAGE }}
        run: |
          since=$(date -u -d '7 days ago' +%F)
          spotcheck export --agent support --from "$since" --outcome failed --limit 100 > cases.jsonl
          spotcheck export --agent support --from "$since" --outcome passed --limit 100 >> cases.jsonl

      - name: Run the agent before and after the change
        run: |
          node replay.mjs base/agent.mjs base < cases.jsonl > base.jsonl
          node replay.mjs agent.mjs change < cases.jsonl > change.jsonl

      - name: Judge both, and gate
        env:
          SPOTCHECK_JUDGE_URL: ${{ vars.SPOTCHECK_JUDGE_URL }}
          SPOTCHECK_JUDGE_MODEL: ${{ vars.SPOTCHECK_JUDGE_MODEL }}
          SPOTCHECK_JUDGE_KEY: ${{ secrets.SPOTCHECK_JUDGE_KEY }}
          SPOTCHECK_DEFAULTS: '{"evaluators": ["intent_resolution"]}'
        run: |
          judge() { spotcheck run --all --traces "$1" --out results --json | node -p 'JSON.parse(fs.readFileSync(0)).run'; }
          baseline=$(judge base.jsonl)
          change=$(judge change.jsonl)
          spotcheck gate --out results --run "$change" --baseline "$baseline" --pair-by input >> "$GITHUB_STEP_SUMMARY"
