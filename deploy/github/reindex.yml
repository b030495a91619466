# Copy this to .github/workflows/ in the repository of your documents. docs/operations.md lists what to set.
name: Reindex

on:
  push:
    branches: [main]
    paths: ["documents/**", graphrag.toml]
  workflow_dispatch:

permissions:
  contents: read

# One run at a time, since a collection has one writer and a second would be refused.
concurrency:
  group: reindex
  cancel-in-progress: false

env:
  SOURCE: documents
  GRAPHRAG_STORE: ${{ vars.GRAPHRAG_STORE }}
  AWS_REGION: ${{ vars.AWS_REGION || 'us-east-1' }}
  # For a server other than AWS:
  # AWS_ENDPOINT_URL: https://s3.example.com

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
          pip install --constraint "$package/constraints.txt" "${package}[s3]"

      - name: Reindex
        id: index
        # Less than the job's limit, which leaves time to store what was paid for.
        timeout-minutes: 100
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          OPENAI_BASE_URL: ${{ vars.OPENAI_BASE_URL }}
          GRAPHRAG_MODEL: ${{ vars.GRAPHRAG_MODEL }}
          GRAPHRAG_MAX_TOKENS: ${{ vars.GRAPHRAG_MAX_TOKENS || 1000000 }}
        # With exec, the signal at a timeout reaches the indexer, which stores its replies and ends its lease.
        run: |
          if [[ $GRAPHRAG_STORE != s3://* ]]; then
            echo "Set the variable GRAPHRAG_STORE to s3://BUCKET/PREFIX. This runner's disk is not kept." >&2
            exit 2
          fi
          exec graphrag-assets index "$SOURCE" --json > "$RUNNER_TEMP/result.json"

      - name: Post the diff
        if: ${{ !cancelled() && steps.index.outcome != 'skipped' }}
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
        run: |
          result="$RUNNER_TEMP/result.json"
          [[ -s $result ]] || exit 0
          if [[ $(jq .published "$result") == true ]]; then
            graphrag-assets diff --markdown
          else
            jq -r '.error // "Nothing changed: still snapshot \(.snapshot)."' "$result"
          fi >> "$GITHUB_STEP_SUMMARY"
