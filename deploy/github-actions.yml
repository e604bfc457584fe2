# Copy to .github/workflows/ralph.yml. Linted, but never run. See docs/schedulers.md.
name: ralph

on:
  workflow_dispatch:

permissions: {}

concurrency:
  group: ralph

defaults:
  run:
    shell: bash

env:
  IMAGE: ${{ vars.RALPH_IMAGE }}

jobs:
  run:
    name: ${{ matrix.repository }}
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    strategy:
      fail-fast: false
      # The runs share one key, and so its rate limit.
      max-parallel: 4
      matrix:
        include:
          - { repository: OWNER/FIRST, max-cost: 20 }
          - { repository: OWNER/SECOND, max-cost: 5 }
    # Scripts get matrix values as variables, never as part of their text.
    env:
      REPOSITORY: ${{ matrix.repository }}
      MAX_COST: ${{ matrix.max-cost }}
      # Receipts are added up by path, so each repository has its own.
      PROJECT: /work/${{ matrix.repository }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          repository: ${{ matrix.repository }}
          token: ${{ secrets.RALPH_PUSH_TOKEN }}
          persist-credentials: false
          fetch-depth: 0
          path: source

      # The agent gets a copy, so git never has the token in a folder that the agent could write.
      - name: Prepare
        id: prepare
        run: |
          docker pull --quiet "${IMAGE:?Set the variable RALPH_IMAGE}"
          cp -a source project
          sudo chown -R 10001:10001 project

      # In place, since `project` is the run's alone.
      - name: Run ralph
        # Past --max-time, and short of the job's limit, so that there is time for the receipt.
        timeout-minutes: 330
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          docker run --name ralph --cap-drop ALL --security-opt no-new-privileges \
            --env ANTHROPIC_API_KEY --volume /data/ralph \
            --volume "$PWD/project:$PROJECT" --workdir "$PROJECT" \
            "$IMAGE" --in-place --agent claude --sandbox landlock --max-cost "$MAX_COST" --max-time 5h

      - name: Write the receipt
        id: receipt
        if: always() && steps.prepare.outcome == 'success'
        run: |
          # A cancelled step leaves its container running.
          docker stop -t 60 ralph
          ralph() {
            docker run --rm --network none --volumes-from ralph --workdir "$PROJECT" "$IMAGE" "$@"
          }
          if ! ralph receipt --json >receipt.tmp; then
            echo 'There is no receipt. The log says why.' >>"$GITHUB_STEP_SUMMARY"
            exit 1
          fi
          mv receipt.tmp receipt.json
          ralph receipt --markdown >receipt.md
          # GitHub drops a summary of over 1 MiB.
          head -c 1000000 receipt.md >>"$GITHUB_STEP_SUMMARY"

      - name: Keep the receipt
        if: always() && hashFiles('receipt.json') != ''
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: receipt-${{ strategy.job-index }}-${{ github.run_attempt }}
          path: receipt.json

      - name: Open a pull request
        if: ${{ !cancelled() && steps.receipt.outcome == 'success' }}
        env:
          GH_TOKEN: ${{ secrets.RALPH_PUSH_TOKEN }}
        run: |
          # Not HEAD: a run that was cut short can leave commits that no check or guard has seen.
          commit=$(jq -r '.commits[-1].id // empty' receipt.json)
          [[ -n $commit ]] || exit 0
          docker run --rm --network none --volumes-from ralph --workdir "$PROJECT" --entrypoint git \
            "$IMAGE" bundle create - HEAD "^$(git -C source rev-parse HEAD)" >work.bundle

          branch=ralph/$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT
          git -C source fetch ../work.bundle HEAD
          gh auth setup-git
          git -C source push -- origin "$commit:refs/heads/$branch"

          draft=$(jq '.result != "success"' receipt.json)
          head -c 60000 receipt.md >body.md
          gh pr create --repo "$REPOSITORY" --head "$branch" --draft="$draft" --body-file body.md \
            --title "$(jq -r '.commits[0].subject' receipt.json)"

  total:
    name: Total
    needs: run
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: receipt-*
          path: receipts

      - name: Add up the receipts
        run: |
          if ! compgen -G 'receipts/*' >/dev/null; then
            echo 'No run left a receipt.' >>"$GITHUB_STEP_SUMMARY"
            exit 0
          fi
          total=$(docker run --rm --network none --volume "$PWD/receipts:/receipts:ro" "$IMAGE" usage /receipts)
          printf '%s\n' '```text' "$total" '```' >>"$GITHUB_STEP_SUMMARY"
