# A GSD phase on many runners: one for each plan that is ready. The last job merges their
# branches, runs the plans that had to wait and the verifier, and gates on every receipt.
#
# Set the repository variable MODELBIND_URL to modelbind's git URL, and the secret of each lane
# that you use. The policy is the default branch's modelbind.toml.
name: Phase

on:
  workflow_dispatch:
    inputs:
      phase:
        description: The phase's number
        required: true

permissions:
  contents: read

env:
  PHASE: ${{ inputs.phase }}
  MODELBIND_URL: ${{ vars.MODELBIND_URL }}
  CLIS: "@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4"

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      ready: ${{ steps.ready.outputs.ready }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install
        run: pipx install "git+$MODELBIND_URL"
      - name: List the plans that are ready
        id: ready
        run: |
          modelbind execute-phase "$PHASE" --dry-run --json | python3 -c '
          import json, sys
          ids = [plan["id"] for plan in json.load(sys.stdin)["plans"] if plan["status"] == "ready"]
          print("ready=" + json.dumps(ids))' >> "$GITHUB_OUTPUT"

  work:
    needs: plan
    if: needs.plan.outputs.ready != '[]'
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        plan: ${{ fromJSON(needs.plan.outputs.ready) }}
    env:
      PLAN: ${{ matrix.plan }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install
        run: pipx install "git+$MODELBIND_URL" && xargs npm install --global <<< "$CLIS"
      # Ubuntu 24.04's AppArmor denies the user namespaces that codex's sandbox and bubblewrap need.
      # The change is to the whole machine, so it is made only on a runner that is thrown away.
      - name: Let the sandbox start
        if: ${{ runner.environment == 'github-hosted' }}
        run: |
          sudo sysctl --ignore --write kernel.unprivileged_userns_clone=1 \
            kernel.apparmor_restrict_unprivileged_userns=0
      - name: Run the plan
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: modelbind execute-phase "$PHASE" --plan "$PLAN" --no-verify
      # The branch travels as a bundle, so this job needs no token that can push.
      - name: Pack the receipts and the branch
        if: ${{ !cancelled() }}
        run: |
          mkdir "$RUNNER_TEMP/out"
          cp -R .modelbind/receipts "$RUNNER_TEMP/out/"
          if [ "$(git rev-parse HEAD)" != "$GITHUB_SHA" ]; then
            git bundle create "$RUNNER_TEMP/out/$PLAN.bundle" "$GITHUB_SHA..HEAD"
          fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: plan-${{ strategy.job-index }}
          path: ${{ runner.temp }}/out
          overwrite: true

  finish:
    needs: [plan, work]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      BASE: ${{ github.event.repository.default_branch }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Install
        run: pipx install "git+$MODELBIND_URL" && xargs npm install --global <<< "$CLIS"
      - name: Let the sandbox start
        if: ${{ runner.environment == 'github-hosted' }}
        run: |
          sudo sysctl --ignore --write kernel.unprivileged_userns_clone=1 \
            kernel.apparmor_restrict_unprivileged_userns=0
      - uses: actions/download-artifact@v5
        with:
          pattern: plan-*
          merge-multiple: true
          path: ${{ runner.temp }}/in
      - name: Read the policy
        run: git show "origin/$BASE:modelbind.toml" > "$RUNNER_TEMP/policy.toml"
      - name: Merge the branches and gather the receipts
        run: |
          shopt -s nullglob
          git config user.name modelbind
          git config user.email modelbind@example.invalid
          for bundle in "$RUNNER_TEMP"/in/*.bundle; do
            git pull --no-rebase --no-edit "$bundle" HEAD
          done
          mkdir -p .modelbind/receipts
          for receipt in "$RUNNER_TEMP"/in/receipts/*.json; do
            cp "$receipt" .modelbind/receipts/
          done
      - name: Run the rest and the verifier
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: modelbind execute-phase "$PHASE"
      # Each plan was tested alone. Put your project's own command here, to test them together.
      - name: Test the merged whole
        run: make test
      - name: Verify
        if: ${{ !cancelled() }}
        run: |
          modelbind --config "$RUNNER_TEMP/policy.toml" receipts report --phase "$PHASE" --format github
          modelbind --config "$RUNNER_TEMP/policy.toml" receipts verify --phase "$PHASE"
      - name: Push the result
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git -c credential.helper='!gh auth git-credential' \
            push --no-verify origin "HEAD:refs/heads/modelbind-run-$GITHUB_RUN_ID"
