name: new models

on:
  workflow_dispatch:
  schedule:
    - cron: "0 6 * * 1"

permissions:
  contents: read

jobs:
  try:
    runs-on: ubuntu-latest
    env:
      OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
      # The handle of the model in use, in models.json. The requirements are in package.json.
      CURRENT: sonnet-5
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      # The current model's answers are then paid for only once.
      - uses: actions/cache/restore@v5
        with:
          path: runs/
          key: runs-${{ github.run_id }}
          restore-keys: runs-
      - name: Try the new models
        shell: bash
        run: |
          new=$(npx quillbench models --newer-than 7 --add --json | jq -r 'map(.handle // empty) | join(",")')
          if [ -z "$new" ]; then echo "No new model."; exit 0; fi
          status=0
          npx quillbench pick --models "$CURRENT,$new" --current "$CURRENT" --max-cost 5 --fail-on-switch || status=$?
          if [ "$status" != 2 ]; then npx quillbench export latest --format comment >> "$GITHUB_STEP_SUMMARY"; fi
          exit "$status"
      - uses: actions/cache/save@v5
        if: always()
        with:
          path: runs/
          key: runs-${{ github.run_id }}
