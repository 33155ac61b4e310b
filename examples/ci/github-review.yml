# One agent reviews each pull request, and the job fails unless it ran on the model you chose.
#
# Set the repository variable MODELBIND_URL to modelbind's git URL, and the secret
# ANTHROPIC_API_KEY. Put modelbind.toml, from beside this file, on the base branch.
name: Review

on: pull_request

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - name: Install
        env:
          MODELBIND_URL: ${{ vars.MODELBIND_URL }}
        run: |
          pipx install "git+$MODELBIND_URL"
          npm install --global @anthropic-ai/claude-code@2.1.358

      # From the base branch, so that a pull request cannot loosen the rules it is judged by.
      # Nor may it bring settings, hooks or servers for the CLI, which holds your key.
      - name: Read the policy
        run: |
          git show "origin/$GITHUB_BASE_REF:modelbind.toml" > "$RUNNER_TEMP/policy.toml"
          rm -rf .claude .codex .mcp.json .modelbind

      - name: Review
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          { echo "Review this change."; git diff "origin/$GITHUB_BASE_REF...HEAD"; } |
            modelbind --config "$RUNNER_TEMP/policy.toml" run reviewer --prompt-file -

      - name: Verify
        if: ${{ !cancelled() }}
        run: |
          modelbind --config "$RUNNER_TEMP/policy.toml" receipts report --format github
          modelbind --config "$RUNNER_TEMP/policy.toml" receipts verify
