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
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false

      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"

      - name: Install
        env:
          PACKAGE: ${{ vars.GRAPHRAG_PACKAGE }}
        # From a checkout, whose constraints.txt pins every library to the version that was tested.
        run: |
          : "${PACKAGE:?Set the variable GRAPHRAG_PACKAGE to git+https://HOST/OWNER/REPOSITORY@COMMIT}"
          address="${PACKAGE#git+}" package="$RUNNER_TEMP/package"
          git clone --quiet --no-checkout "${address%@*}" "$package"
          git -C "$package" checkout --quiet "${address##*@}"
          pip install --constraint "$package/constraints.txt" "$package"

      - name: Restore the store
        uses: actions/cache/restore@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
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
        # With exec, the signal at a timeout reaches the indexer, which stops before the store is saved.
        run: exec graphrag-assets index "$SOURCE" --json > "$RUNNER_TEMP/result.json"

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
        uses: actions/cache/save@0057852bfaa89a56745cba8c7296529d2fc39830 # v4.3.0
        with:
          path: ${{ env.GRAPHRAG_STORE }}
          key: graphrag-store-${{ github.run_id }}-${{ github.run_attempt }}
