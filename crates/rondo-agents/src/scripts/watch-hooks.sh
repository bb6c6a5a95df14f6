#!/usr/bin/env bash
# Claude Code starts each hook and each shell command through this script, with the command as $1. It notes which files
# change while only hooks are running, so that a hook's log is not taken for the agent's work.
#
# In its own folder, `seen` has the time and name of each file that differs from the base, and `hook` and `agent` have
# the names of those that each has changed. Collecting reads the three.
state=${0%/*}
if [ -n "${CLAUDE_CODE_EXECPATH-}" ]; then
    kind=tool shell=bash
elif [ -n "${CLAUDE_CODE_CHILD_SESSION-}" ]; then
    kind=hook shell=sh
else
    # The command is an MCP server, which runs all the time.
    exec bash -c "$1"
fi

is_running() {
    local mark
    for mark in "$state/running-$1".*; do kill -0 "${mark##*.}" && return; done
    false
}

# Gives what has changed since the last look to whoever was running meanwhile, and then runs its arguments.
look() (
    flock 9
    cd /work || exit
    writer=agent
    if is_running hook && ! is_running tool; then writer=hook; fi
    { git --no-optional-locks diff -z --name-only "$RONDO_BASE" && git ls-files -z --others --exclude-standard; } |
        xargs -0 -r stat --printf '%.9Z %n\0' -- | sort -zu >"$state/now"
    touch "$state/seen"
    comm -z -13 "$state/seen" "$state/now" | cut -z -d ' ' -f 2- >>"$state/$writer"
    mv "$state/now" "$state/seen"
    "$@"
) 9>"$state/lock" </dev/null >/dev/null 2>&1

LC_ALL=C look touch "$state/running-$kind.$$"
$shell -c "$1"
status=$?
LC_ALL=C look rm "$state/running-$kind.$$"
exit $status
