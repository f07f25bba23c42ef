name: benchmark

on:
  workflow_dispatch:
  schedule:
    - cron: "0 5 * * 1"

permissions:
  contents: read

concurrency: benchmark

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - run: npx quillbench --shard ${{ matrix.shard }}/3 --trials 3 --max-cost 5
        env:
          OPENROUTER_API_KEY: ${{ secrets.OPENROUTER_API_KEY }}
      # Paid answers are kept even if the shard is incomplete.
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: runs/

  publish:
    needs: shard
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          merge-multiple: true
          path: shards
      - name: Merge the shards and gate on the baseline
        run: |
          npx quillbench export shards/* --format md --baseline baseline.jsonl >> "$GITHUB_STEP_SUMMARY"
          npx quillbench show shards/* --baseline baseline.jsonl
      - name: Commit the leaderboard
        run: |
          npx quillbench leaderboard shards/*
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git add leaderboard
          git diff --cached --quiet || git commit -m "Update the leaderboard"
          git push
