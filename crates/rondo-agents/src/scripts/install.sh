# shellcheck shell=bash
# This script runs in a sandbox. It takes `look_up`, which prints the exact version, `check_out`, or `install` and the
# lines of `agent_setup`.
#
# KIND is claude, codex, npm, pip, git or object. FROM is the package, repository or folder, and EXACT its version or ref.
# An install leaves the programs in $INTO/bin, and the one to start by default as $INTO/main.
set -euo pipefail
shopt -s nullglob
cd

if [ -n "${REGISTRY-}" ]; then
    export npm_config_registry=$REGISTRY PIP_INDEX_URL=$REGISTRY
    # pip passes over a plain http index in silence.
    if [[ $REGISTRY =~ ^http://([^/]+) ]]; then export PIP_TRUSTED_HOST=${BASH_REMATCH[1]}; fi
fi
# A folder of the host belongs to another user.
git config --global safe.directory '*'

look_up() {
    case $KIND in
        npm | claude | codex) npm view -- "$FROM@${EXACT:-latest}" version | sed -n "\$ { s/.* '//; s/'//; p }" ;;
        pip)
            python3 -m venv venv >&2
            venv/bin/pip index versions -- "$FROM" | sed -n '1s/.*(\(.*\)).*/\1/p'
            ;;
        git) look_up_commit ;;
    esac
}

look_up_commit() {
    local refs name
    refs=$(git ls-remote -- "$FROM" "$EXACT" "$EXACT^{}")
    for name in "refs/tags/$EXACT^{}" "refs/tags/$EXACT" "refs/heads/$EXACT" "$EXACT^{}" "$EXACT"; do
        awk -v name="$name" '$2 == name { print $1; found = 1 } END { exit !found }' <<<"$refs" && return
    done
    # Only a copy can tell what the start of a commit's id stands for.
    [[ $EXACT =~ ^[0-9a-fA-F]{4,}$ ]] && git clone -q --bare -- "$FROM" copy &&
        git -C copy rev-parse -q --verify "$EXACT^{commit}" && return
    echo "the repository has no branch, tag or commit $EXACT" >&2
    exit 1
}

install() {
    local modules=$INTO/lib/node_modules/$FROM/node_modules
    mkdir "$INTO/bin"
    case $KIND in
        claude)
            npm_install --ignore-scripts
            use_native "$modules"/@anthropic-ai/claude-code-linux-*/claude
            return
            ;;
        codex)
            npm_install --ignore-scripts
            use_native "$modules"/@openai/codex-linux-*/vendor/*/bin/codex
            return
            ;;
        npm)
            npm_install
            keep_own_node
            ;;
        pip) pip_install ;;
        object) cp -R -- "$FROM" "$INTO/source" ;;
    esac
    [ $# = 0 ] || set_up "$@"
    # What was installed comes before a script that merely lies in the source.
    choose_main
    offer "$INTO"/source/bin/* "$INTO"/source/*
    [ -L "$INTO/main" ] || choose_main
}

npm_install() {
    npm install --global --prefix "$INTO" --loglevel http "$@" -- "$FROM@$EXACT"
}

# Makes an agent's scripts start with Rondo's Node, which may not be the one on PATH. A tool works on the project's.
keep_own_node() {
    local program script
    [ "$INTO" = /opt/agent ] || return 0
    for program in "$INTO"/bin/*; do
        script=$(readlink -f "$program")
        [ "$(head -c 30 "$script" | tr -d '\0\r' | head -n 1)" = '#!/usr/bin/env node' ] || continue
        rm "$program"
        # shellcheck disable=SC2016
        printf '#!/bin/sh\nexec "${RONDO_NODE:-node}" %s "$@"\n' "${script@Q}" >"$program"
        chmod +x "$program"
    done
}

# The built-in agents are native programs. Started directly, they need no install script and no Node.
use_native() {
    [ $# -gt 0 ] || { echo "$FROM has no build for this machine" >&2; exit 1; }
    local program
    # An older npm installs the builds for both C libraries, of which one starts.
    for program in "$@"; do
        ln -sf "$program" "$INTO/bin/$KIND"
        if "$program" --version; then break; fi
    done
    ln -s "bin/$KIND" "$INTO/main"
    "$INTO/main" --version >/dev/null
}

pip_install() {
    python3 -m venv "$INTO/venv"
    "$INTO/venv/bin/pip" install --progress-bar off -- "$FROM==$EXACT"
    # The package's own programs are offered and no others, so that its Python does not hide the project's.
    "$INTO/venv/bin/pip" show --files -- "$FROM" | sed -n 's|^ *\(\.\./\)*bin/\([^/]*\)$|\2|p' |
        while read -r name; do offer "$INTO/venv/bin/$name"; done
}

check_out() {
    git init -q "$INTO/source"
    # Not every server gives out one commit alone.
    git -C "$INTO/source" fetch -q --depth=1 -- "$FROM" "$EXACT" 2>/dev/null ||
        git -C "$INTO/source" fetch -q -- "$FROM" '+refs/heads/*:refs/remotes/origin/*' '+refs/tags/*:refs/tags/*'
    git -C "$INTO/source" checkout -q --detach "$EXACT"
}

# Whatever the lines install globally, with npm or pip or into ~/.local, lands in the agent's own folder.
set_up() {
    if [[ $* =~ (^|[^a-z])pip3?\  && ! -d $INTO/venv ]]; then python3 -m venv "$INTO/venv"; fi
    local line program before=("$INTO"/venv/bin/*)
    mkdir -p "$INTO/source" "$INTO/home"
    for line in "$@"; do
        echo "\$ $line"
        (cd "$INTO/source" && HOME=$INTO/home XDG_CACHE_HOME=/tmp npm_config_cache=/tmp/npm npm_config_prefix=$INTO \
            npm_config_install_links=true PATH=$INTO/bin:$INTO/venv/bin:$PATH bash -eo pipefail -c "$line")
    done
    for program in "$INTO"/venv/bin/* "$INTO"/home/.local/bin/*; do
        [[ " ${before[*]} " == *" $program "* ]] || offer "$program"
    done
}

# Puts those of the files that can be run into bin, unless their name is taken.
offer() {
    local file
    for file in "$@"; do
        if [ -f "$file" ] && [ -x "$file" ] && [ ! -e "$INTO/bin/${file##*/}" ]; then ln -sf "$file" "$INTO/bin/"; fi
    done
}

choose_main() {
    local candidate programs=("$INTO"/bin/*)
    [ ${#programs[@]} != 1 ] || { ln -s "${programs[0]}" "$INTO/main" && return; }
    for candidate in "${NAME-}" "${FROM##*/}"; do
        if [ -f "$INTO/bin/$candidate" ]; then ln -s "bin/$candidate" "$INTO/main" && return; fi
    done
}

"$@"
