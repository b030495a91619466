# Copy this to .github/workflows/ in the repository of your documents. docs/dagster.md lists what to set.
name: Reindex

on:
  push:
    branches: [main]
    paths: ["documents/**", graphrag.toml]
  workflow_dispatch:

permissions:
  contents: read

# One run at a time, so that each starts from the store that the last one saved.
concurrency:
  group: reindex
  cancel-in-progress: false

env:
  SOURCE: documents
  GRAPHRAG_STORE: graphrag-store

jobs:
  reindex:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install
        env:
          PACKAGE: ${{ vars.GRAPHRAG_PACKAGE }}
        run: pip install "${PACKAGE:?Set the variable GRAPHRAG_PACKAGE to git+https://HOST/OWNER/REPOSITORY@COMMIT}"

      - name: Restore the store
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.GRAPHRAG_STORE }}
          key: graphrag-store-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: graphrag-store-

      - name: Reindex
        id: index
        # Less than the job's limit, which leaves time to save what was paid for.
        timeout-minutes: 100
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}
          GRAPHRAG_MODEL: ${{ vars.GRAPHRAG_MODEL }}
          GRAPHRAG_MAX_TOKENS: ${{ vars.GRAPHRAG_MAX_TOKENS || 1000000 }}
        run: graphrag-assets index "$SOURCE" --json > "$RUNNER_TEMP/result.json"

      - name: Post the diff
        if: ${{ !cancelled() && steps.index.outcome != 'skipped' }}
        run: |
          result="$RUNNER_TEMP/result.json"
          if [[ $(jq .published "$result") == true ]]; then
            graphrag-assets diff --markdown
          else
            jq -r '.error // "Nothing changed: still snapshot \(.snapshot)."' "$result"
          fi >> "$GITHUB_STEP_SUMMARY"

      # Also after a failure or a stop at the budget: the next run goes on from the replies in it.
      - name: Save the store
        if: ${{ always() && steps.index.outcome != 'skipped' }}
        uses: actions/cache/save@v4
        with:
          path: ${{ env.GRAPHRAG_STORE }}
          key: graphrag-store-${{ github.run_id }}-${{ github.run_attempt }}
