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
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: shard-${{ matrix.shard }}
          path: runs/

  publish:
    needs: shard
    # The answers of an incomplete shard are added too. Its errors are not.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - run: npm ci
      - uses: actions/download-artifact@v7
        with:
          pattern: shard-*
          merge-multiple: true
          path: shards
      # Before the gate, or the leaderboard would never show a regression.
      - name: Add to the leaderboard
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          # If someone else pushes first, start again from their commit.
          for _ in 1 2 3 4 5; do
            git fetch origin "$GITHUB_REF_NAME"
            git reset --hard FETCH_HEAD
            npx quillbench leaderboard shards/*
            git add leaderboard
            git diff --cached --quiet && exit 0
            git commit -m "Update the leaderboard"
            git push origin "HEAD:$GITHUB_REF_NAME" && exit 0
          done
          exit 1
      - name: Merge the shards and gate on the baseline
        if: ${{ !cancelled() }}
        run: |
          npx quillbench export shards/* --format md --baseline baseline.jsonl >> "$GITHUB_STEP_SUMMARY"
          npx quillbench show shards/* --baseline baseline.jsonl
