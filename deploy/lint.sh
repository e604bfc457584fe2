#!/usr/bin/env bash
# Lints the Dockerfile, the workflows, the Job and the systemd unit, and fails on any finding.
# Needs python3 with venv, npm and systemd-analyze. The linters go into target/deploy-lint/.
# shellcheck disable=SC2329 # `check` calls the linters by name.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

PYPI=(kubernetes-validate==1.37.0 py-rattler==0.28.0 PyYAML==6.0.5 zizmor==1.32.0)
NPM=(dockerfile-ast@0.7.1 dockerfile-utils@0.16.3)
CONDA_FORGE=(actionlint==1.7.12 shellcheck==0.11.0)
# The oldest in which podFailurePolicy is stable, and the newest that has a schema.
KUBERNETES=(1.31 1.37)

TOOLS=$PWD/target/deploy-lint
PYTHON_TOOL=$TOOLS/python/bin/python

install_linters() {
  local pins="${PYPI[*]} ${NPM[*]} ${CONDA_FORGE[*]}"
  [[ $(cat "$TOOLS/.pins" 2>/dev/null) != "$pins" ]] || return 0
  echo "installing $pins"
  rm -rf "$TOOLS"
  "${PYTHON:-python3}" -m venv "$TOOLS/python"
  "$PYTHON_TOOL" -m pip install --quiet --disable-pip-version-check --only-binary :all: "${PYPI[@]}"
  npm install --prefix "$TOOLS/npm" --ignore-scripts --no-audit --no-fund --no-update-notifier \
    --loglevel=error "${NPM[@]}" >/dev/null
  # Rattler is conda's installer as a library, so nobody needs conda or micromamba.
  "$PYTHON_TOOL" - "$TOOLS" "${CONDA_FORGE[@]}" <<'PYTHON'
import asyncio, os, sys
from pathlib import Path
import rattler

async def install(tools, specs):
    cache = tools / "conda-cache"
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, tools / "conda", cache_dir=cache, show_progress=False)

asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
# Its threads can abort the interpreter's own shutdown.
os._exit(0)
PYTHON
  echo "$pins" >"$TOOLS/.pins"
}

# Through the library, since the command exits with 0 on a warning.
dockerfile_syntax() {
  node - "$1" <<'JS'
const file = process.argv[2];
for (const it of require("dockerfile-utils").validate(require("fs").readFileSync(file, "utf8"))) {
  console.log(`${file}:${it.range.start.line + 1}: ${it.message}`);
  process.exitCode = 1;
}
JS
}

dockerfile_shell() {
  node - "$1" <<'JS' | shellcheck --shell=sh -
const text = require("fs").readFileSync(process.argv[2], "utf8");
for (const it of require("dockerfile-ast").DockerfileParser.parse(text).getInstructions()) {
  if (it.getKeyword() === "RUN") console.log(it.getArgumentsContent());
}
JS
}

workflow_syntax() { actionlint -shellcheck "$TOOLS/conda/bin/shellcheck" -pyflakes '' "$1"; }

workflow_security() { zizmor --offline --quiet --strict-collection --persona pedantic "$1"; }

# A kind that it does not know is only a warning, so any output counts.
job_schema() {
  local version findings
  for version in "${KUBERNETES[@]}"; do
    if ! findings=$(kubernetes-validate --strict --quiet -k "$version" "$1" 2>&1) || [[ -n $findings ]]; then
      echo "$findings"
      return 1
    fi
  done
}

job_shell() {
  "$PYTHON_TOOL" - "$1" <<'PYTHON' | shellcheck --shell=sh -
import sys, yaml

job = next(it for it in yaml.safe_load_all(open(sys.argv[1])) if it["kind"] == "Job")
for container in job["spec"]["template"]["spec"]["initContainers"]:
    print(*container["args"])
PYTHON
}

# An unknown key is only a warning, so any output counts. `ralph` need not be installed.
unit_syntax() {
  local copy=$scratch/units/${1##*/} findings
  mkdir -p "${copy%/*}"
  sed 's|^ExecStart=[^ ]*|ExecStart=/bin/true|' "$1" >"$copy"
  if ! findings=$(systemd-analyze verify --man=no --recursive-errors=no "$copy" 2>&1) || [[ -n $findings ]]; then
    echo "$findings"
    return 1
  fi
}

# check LINTER FILE EDIT COMPLAINT: the file must pass, and a copy broken by the sed script EDIT
# must fail with COMPLAINT. That catches a linter that has stopped looking.
check() {
  local linter=$1 file=$2 edit=$3 complaint=$4 copy=$scratch/${2##*/} output
  sed "$edit" "$file" >"$copy"
  if ! "$linter" "$file"; then
    echo "FAILED  $linter: $file"
    status=1
  elif output=$("$linter" "$copy" 2>&1) || [[ $output != *"$complaint"* ]]; then
    printf '%s\n' "$output" "FAILED  $linter: did not report '$complaint' in $file after $edit"
    status=1
  else
    echo "ok      $linter: $file passes, and a broken copy fails with '$complaint'"
  fi
}

install_linters
export PATH=$TOOLS/conda/bin:$TOOLS/python/bin:$PATH NODE_PATH=$TOOLS/npm/node_modules
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

check dockerfile_syntax Dockerfile 's/^WORKDIR /WORKDRI /' 'Unknown instruction'
check dockerfile_shell Dockerfile 's/; esac/;/' SC1072
check workflow_syntax deploy/github-actions.yml 's/needs: run/needs: nothing/' job-needs
check workflow_syntax deploy/github-actions.yml 's/"\(.MAX_COST\)"/\1/' SC2086
check workflow_security deploy/github-actions.yml 's/[$]MAX_COST/$\{{ github.head_ref }}/' template-injection
check workflow_syntax .github/workflows/ci.yml 's/runs-on:/run-on:/' syntax-check
check workflow_security .github/workflows/ci.yml 's/persist-credentials: false/fetch-depth: 1/' artipacked
check job_schema deploy/kubernetes-job.yaml 's/backoffLimit:/backofLimit:/' backofLimit
check job_schema deploy/kubernetes-job.yaml 's/^kind: Job/kind: Jobs/' Jobs
check job_shell deploy/kubernetes-job.yaml 's/"\(.REPOSITORY\)"/\1/' SC2086
check unit_syntax deploy/systemd/ralph-serve.service 's/^ProtectHome=/ProtectHoem=/' ProtectHoem
check shellcheck deploy/lint.sh 's/"\(.edit\)"/\1/' SC2086
exit "$status"
