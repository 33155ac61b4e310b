# One agent reviews each merge request, and the job fails unless it ran on the model you chose.
#
# Set the CI/CD variables MODELBIND_URL (modelbind's git URL) and ANTHROPIC_API_KEY (masked).
# Put modelbind.toml, from beside this file, on the target branch.
review:
  image: node:22-bookworm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - apt-get update -qq && apt-get install -y -qq pipx
    - PIPX_BIN_DIR=/usr/local/bin pipx install "git+$MODELBIND_URL"
    - npm install --global @anthropic-ai/claude-code@2.1.358
  script:
    # From the target branch, so that a merge request cannot loosen the rules it is judged by.
    - git fetch origin "$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - POLICY="$(mktemp -d)/policy.toml"
    - git show FETCH_HEAD:modelbind.toml > "$POLICY"
    # Nor may it bring settings, hooks or servers for the CLI, which holds your key.
    - rm -rf .claude .codex .mcp.json .modelbind
    - |
      { echo "Review this change."; git diff FETCH_HEAD...HEAD; } |
        modelbind --config "$POLICY" run reviewer --prompt-file - || status=$?
    # GitLab never fails a job for its JUnit report, so verify does.
    - modelbind --config "$POLICY" receipts report --format junit > modelbind.xml
    - modelbind --config "$POLICY" receipts report --format html > modelbind.html
    - modelbind --config "$POLICY" receipts verify
    - exit "${status:-0}"
  artifacts:
    when: always
    paths: [modelbind.html, .modelbind/receipts/]
    reports:
      junit: modelbind.xml
