# shellcheck shell=bash
# Runs in a sandbox. Takes an action and the package, and for an install its version.
# An install leaves the package's programs in /opt/agent/bin, and the one to start by default as /opt/agent/main.
set -euo pipefail
shopt -s nullglob
action=$1 package=$2 version=${3-}
cd

need() {
    command -v "$1" >/dev/null || { echo "$1 is not on the host's PATH" >&2; exit 127; }
}

choose_main() {
    local programs=(/opt/agent/bin/*)
    if [ -e "/opt/agent/bin/${package##*/}" ]; then
        ln -s "bin/${package##*/}" /opt/agent/main
    elif [ ${#programs[@]} = 1 ]; then
        ln -s "${programs[0]}" /opt/agent/main
    fi
}

npm_install() {
    need npm
    npm install --global --prefix /opt/agent --loglevel http "$@" -- "$package@$version"
}

# The built-in agents are native programs. Started directly, they need no install script and no Node.
use_native() {
    [ $# -gt 1 ] || { echo "$package has no build for this machine" >&2; exit 1; }
    local program
    # An older npm installs the builds for both C libraries, of which one starts.
    for program in "${@:2}"; do
        ln -sf "$program" "/opt/agent/bin/$1"
        if "$program" --version; then break; fi
    done
    ln -s "bin/$1" /opt/agent/main
    /opt/agent/main --version >/dev/null
}

modules=/opt/agent/lib/node_modules/$package/node_modules
case $action in
    newest-npm)
        need npm
        npm view -- "$package" version
        ;;
    newest-pip)
        need python3
        python3 -m venv venv >&2
        venv/bin/pip index versions -- "$package" | sed -n '1s/.*(\(.*\)).*/\1/p'
        ;;
    claude)
        npm_install --ignore-scripts
        use_native claude "$modules"/@anthropic-ai/claude-code-linux-*/claude
        ;;
    codex)
        npm_install --ignore-scripts
        use_native codex "$modules"/@openai/codex-linux-*/vendor/*/bin/codex
        ;;
    npm)
        npm_install
        choose_main
        ;;
    pip)
        need python3
        python3 -m venv /opt/agent/venv
        /opt/agent/venv/bin/pip install --progress-bar off -- "$package==$version"
        # Only the package's own programs, so that its Python does not hide the project's.
        mkdir /opt/agent/bin
        /opt/agent/venv/bin/pip show --files -- "$package" | sed -n 's|^ *\(\.\./\)*bin/\([^/]*\)$|\2|p' |
            while read -r name; do ln -s "../venv/bin/$name" /opt/agent/bin/; done
        choose_main
        ;;
esac
