# shellcheck shell=bash
# Runs a check, given as $1, so that a failure anywhere in a pipe fails it, unless a writer has only lost its reader.
#
# `set -o pipefail` alone would fail `yes | head -1`, and would turn `! false | true` from failing to passing. So one
# line runs just as in a plain shell, while a trap watches how its pipes end. That can only ever add a failure.
#
# The functions run in the check's own shell, so their names have a prefix. 141 is the status of a lost reader, SIGPIPE.
# shellcheck disable=SC2317

# Takes the statuses of a pipe, and returns the last one that is a real failure.
_rondo_failure() {
    local failure=0
    while [ $# -gt 0 ]; do
        if [ "$1" != 0 ] && { [ "$1" != 141 ] || [ $# = 1 ]; }; then failure=$1; fi
        shift
    done
    return "$failure"
}

# Whether each pipe that ends in this command is followed by `|| true`, `|| :` or `|| echo`.
_rondo_is_forgiven() {
    local rest=$_rondo_text fallback
    for fallback in true : echo; do rest=${rest//"|$1||$fallback"/}; done
    [[ $rest != "$_rondo_text" && $rest != *"|$1" && $rest != *"|$1"[\;\&\)\}]* && $rest != *"|$1||"* ]]
}

# Runs before each command. Takes the statuses of the pipe before it, and then `$_`, so that it stays as it was.
_rondo_watch() {
    local statuses=("${@:1:$#-1}") previous=$_rondo_previous failure=0
    _rondo_previous=${BASH_COMMAND//[[:space:]]/}
    # A shell's last pipe is only seen if an EXIT trap follows it, and a subshell inherits none.
    if [ "$_rondo_shell" != "$BASHPID" ]; then _rondo_shell=$BASHPID && trap : EXIT; fi
    _rondo_failure "${statuses[@]}" || failure=$?
    # The shell deals with a failure at the end of a pipe itself.
    if [ "$failure" = 0 ] || [ "${statuses[-1]}" != 0 ]; then return 0; fi
    # What runs in `$(…)` is only asked for its output, as in `test "$(grep TODO * | wc -l)" = 0`.
    if [[ -p /dev/stdout && ! /dev/stdout -ef $_rondo_stdout ]]; then return 0; fi
    if _rondo_is_forgiven "$previous"; then
        _rondo_forgiven=${statuses[*]}
    # The forgiven statuses are seen again while the commands of the next pipe start.
    elif ! [[ ${statuses[*]} = "$_rondo_forgiven" && $_rondo_text =~ "$previous|"[^|] ]]; then
        echo "$failure" >"$_rondo_mark"
    fi
}

_rondo_start_one_line() {
    _rondo_mark=$1 _rondo_stdout=$2 _rondo_text=${BASH_EXECUTION_STRING//[[:space:]]/}
    _rondo_previous='' _rondo_forgiven='' _rondo_shell=''
    set -T
    trap '{ _rondo_watch "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG RETURN
}

# Several lines end at their first failure, as a step does in CI. A lost reader lifts that for the one command.
_rondo_start_script() {
    set -eo pipefail
    trap 'if _rondo_failure "${PIPESTATUS[@]}" && [[ $- = *e* ]]; then set +e; trap "set -e; trap - DEBUG" DEBUG; fi' ERR
}

# Takes the status of a script's last command, and those of its pipe.
_rondo_end_script() {
    if [ "$1" = 141 ] && _rondo_failure "${@:2}"; then exit 0; fi
    exit "$1"
}

folder=$(mktemp -d) || exit
if [[ $1 = *$'\n'* ]]; then
    # shellcheck disable=SC2016
    start=_rondo_start_script check=$1$'\n\n''_rondo_end_script "$?" "${PIPESTATUS[@]}"'
else
    start="_rondo_start_one_line $(printf %q "$folder/failure") /proc/$$/fd/1" check=$1
fi
# Read by the check's shell as it starts, so that its messages quote only the check's own text.
printf '%s\n' "$(declare -p BASH_ENV 2>/dev/null || echo unset BASH_ENV)" "$(declare -f)" "$start" >"$folder/start"
BASH_ENV=$folder/start bash -c "$check"
status=$? failure=$(cat "$folder/failure" 2>/dev/null)
rm -rf "$folder"
if [ "$status" = 0 ] && [ -n "$failure" ]; then
    echo "A command before a pipe exited with $failure." >&2
    exit "$failure"
fi
exit "$status"
