# Copy this to .github/workflows/ in your agent's repository. docs/reference/releases.md explains it.
name: Release gate

on: pull_request

permissions:
  contents: read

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

      # cases.jsonl comes from `spotcheck export --format case`, and is kept in git.
      - name: Replay the suite before and after the change, and gate
        env:
          SPOTCHECK_JUDGE_URL: ${{ vars.SPOTCHECK_JUDGE_URL }}
          SPOTCHECK_JUDGE_MODEL: ${{ vars.SPOTCHECK_JUDGE_MODEL }}
          SPOTCHECK_JUDGE_KEY: ${{ secrets.SPOTCHECK_JUDGE_KEY }}
          SPOTCHECK_DEFAULTS: '{"evaluators": ["intent_resolution"]}'
        run: |
          baseline=$(spotcheck replay --cases cases.jsonl --command 'node base/agent.mjs' --json | node -p 'JSON.parse(fs.readFileSync(0)).run')
          spotcheck replay --cases cases.jsonl --command 'node agent.mjs' --baseline "$baseline"
          spotcheck gate --baseline "$baseline" --pair-by input --max-newly-failing 0 >> "$GITHUB_STEP_SUMMARY"
