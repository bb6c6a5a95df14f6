# shellcheck shell=bash
# Runs a check, given as $1, so that a failure anywhere in a pipe fails it, unless a writer has only lost its reader.
#
# `set -o pipefail` alone would fail `yes | head -1`, and would turn `! false | true` from failing to passing. So one
# line runs just as in a plain shell, while a trap watches how its pipes end. That can only ever add a failure.
#
# The functions run in the check's own shell, so their names have a prefix, and they avoid `=~`, which would overwrite
# the check's BASH_REMATCH. Bash respaces the commands that it reports, so texts are compared without their spaces.
# 141 is the status of a lost reader, SIGPIPE.
# shellcheck disable=SC2016,SC2317

# Takes the statuses of a pipe, and returns the last one that is a real failure.
_rondo_failure() {
    local failure=0
    while [ $# -gt 0 ]; do
        if [ "$1" != 0 ] && { [ "$1" != 141 ] || [ $# = 1 ]; }; then failure=$1; fi
        shift
    done
    return "$failure"
}

# Takes the statuses of a pipe, and says whether a lost reader is all that went wrong in it.
_rondo_lost_reader() { [[ $* = *141* ]] && _rondo_failure "$@"; }

# Says whether output goes to a pipe that the check itself has made.
_rondo_is_piped() { [[ -p /dev/stdout && ! /dev/stdout -ef $_rondo_stdout ]]; }

# Says whether the command about to run is the first in a `$(…)`, `<(…)` or pair of backticks of the given text.
_rondo_opens_substitution() {
    local command=${BASH_COMMAND//[[:space:]]/}
    _rondo_is_piped && [[ ${1//[[:space:]]/} = *@('$('|'<('|'`')*('('|'{'|'!'|if|while)"$command"* ]]
}

# Says whether this pipe has a fallback that cannot fail. Bash does not tell where in the text it is, so if the pipe is
# written twice, both need one.
_rondo_is_forgiven() {
    local pipe=$1 rest=$_rondo_text
    if [[ $pipe != *'|'* ]]; then pipe="|$pipe"; fi
    [[ $rest = *"$pipe"* ]] || return 1
    while [[ $rest = *"$pipe"* ]]; do
        rest=${rest#*"$pipe"}
        [[ $rest = *(';'|')'|'}'|'"'|'`')'||'@(true|:|echo|printf|exit0)* ]] || return 1
    done
}

# Bash repeats a pipe's statuses until another command ends. So the same ones are only news if a pipe can have ended.
_rondo_may_follow_a_pipe() {
    local text=${_rondo_text//'||'/;} previous=${_rondo_previous//[[:space:]]/}
    if [ "$_rondo_shell" = "$BASHPID" ]; then
        [[ $text = *"|$previous"* || $text = *"$previous|"* ]]
    else
        # A new subshell may itself be part of a pipe that is only starting.
        ! _rondo_is_piped && [[ $text = *"|$previous"* ]]
    fi
}

# Takes the statuses of the pipe that has just ended, and records a failure that the shell would overlook.
_rondo_judge() {
    local failure=0 IFS=' '
    _rondo_failure "$@" || failure=$?
    # The shell deals with a failure at the end of a pipe itself.
    if [ "$failure" = 0 ] || [ "${!#}" != 0 ]; then return 0; fi
    if _rondo_is_forgiven "$_rondo_pipe"; then
        _rondo_forgiven=$*
    elif [ "$*" != "$_rondo_forgiven" ] || _rondo_may_follow_a_pipe; then
        echo "$failure" >|"$_rondo_mark"
    fi
}

# Runs before each command. Takes the statuses of the pipe before it, and then `$_`, so that it stays as it was.
_rondo_watch() {
    local command=${BASH_COMMAND//[[:space:]]/}
    if [ -n "$_rondo_exempt" ]; then return 0; fi
    # Bash reports the commands of a pipe one by one, so the pipe's text is put together again here.
    if [[ $_rondo_text = *"$_rondo_pipe|$command"* ]]; then
        _rondo_pipe+="|$command"
    else
        _rondo_judge "${@:1:$#-1}"
        _rondo_pipe=$command
    fi
    if [ "$_rondo_shell" != "$BASHPID" ]; then
        # A shell's last pipe is only seen if an EXIT trap follows it, and a subshell inherits none.
        trap : EXIT
        # A substitution is only asked for its output, as in `test "$(grep TODO * | wc -l)" = 0`, unless it gives an
        # assignment its status.
        if _rondo_opens_substitution "$_rondo_text" && ! _rondo_is_assigned; then _rondo_exempt=yes; fi
    fi
    _rondo_shell=$BASHPID _rondo_previous=$BASH_COMMAND
}

# Says whether this substitution is the value of a plain assignment, as in `out=$(…)`.
_rondo_is_assigned() {
    [[ $_rondo_previous = +([[:word:]])=?('"')['$`']*[')`']?('"') ]] && _rondo_opens_substitution "$_rondo_previous"
}

_rondo_start_one_line() {
    # A check that speaks of these has taken charge of its own pipes.
    if [[ $_rondo_text = *@(set+*([a-z])opipefail|'$PIPESTATUS'|'PIPESTATUS[')* ]]; then return; fi
    _rondo_previous='' _rondo_pipe=';' _rondo_forgiven='' _rondo_shell='' _rondo_exempt=''
    set -T
    trap '{ _rondo_watch "${PIPESTATUS[@]}" "$_"; } 2>/dev/null' DEBUG RETURN
}

# Several lines end at their first failure, as a step does in CI. A lost reader lifts that until the next command
# starts, which may be in a subshell, so `-T` hands the DEBUG trap down.
_rondo_start_script() {
    _rondo_resumed_at=''
    set -eo pipefail
    trap 'if _rondo_lift "$?" "${PIPESTATUS[@]}"; then trap "_rondo_resume; trap - DEBUG" DEBUG; fi' ERR
}

# Takes the status of a command that failed, and those of its pipe, and lets the script go on after a lost reader.
_rondo_lift() {
    [ "$1" = 141 ] && _rondo_lost_reader "${@:2}" && _rondo_flags=$- && set +e -T
}

# Puts back the options that `_rondo_lift` changed.
_rondo_resume() {
    _rondo_resumed_at=$BASH_COMMAND
    if [[ $_rondo_flags != *T* ]]; then set +T; fi
    # Bash turns `-e` off in a substitution, and it must stay off.
    if [[ $_rondo_flags = *e* ]] && ! _rondo_opens_substitution "$_rondo_text"; then set -e; fi
}

# Takes the status of a script's last command, and those of its pipe.
_rondo_end_script() {
    if [[ $1 != @(0|141) || ! -o pipefail ]] || ! _rondo_lost_reader "${@:2}"; then exit "$1"; fi
    if [[ $_rondo_resumed_at = _rondo_end_script* ]]; then exit 0; fi
    # No ERR trap runs for a pipe after `!` or `if`, or before `&&`, so the shell took the wrong turn there.
    echo 'A writer in the last pipe lost its reader, so the pipe counted as false. Let the reader read to the end.' >&2
    exit 141
}

folder=$(mktemp -d) || exit
check=$1 start=_rondo_start_one_line
if [[ $check = *$'\n'* ]]; then
    start=_rondo_start_script
    # The added line would complete a script that breaks off after `&&`, and so hide its syntax error.
    if bash -O extglob -nc "$check" 2>/dev/null; then check+=$'\n\n''_rondo_end_script "$?" "${PIPESTATUS[@]}"'; fi
fi
_rondo_mark=$folder/failure _rondo_stdout=/proc/$$/fd/1 _rondo_text=${1//[[:space:]]/}
# The check's shell reads this as it starts, so that its messages quote only the check's own text.
{
    declare -p BASH_ENV 2>/dev/null || echo unset BASH_ENV
    declare -p _rondo_mark _rondo_stdout _rondo_text
    declare -f
    echo "$start"
} >"$folder/start"
BASH_ENV=$folder/start bash -c "$check"
status=$? failure=$(cat "$_rondo_mark" 2>/dev/null)
rm -rf "$folder"
if [ "$status" = 0 ] && [ -n "$failure" ]; then
    echo "A command before a pipe exited with $failure." >&2
    exit "$failure"
fi
exit "$status"
