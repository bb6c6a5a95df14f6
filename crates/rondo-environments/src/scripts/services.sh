# shellcheck shell=bash
# Starts a sandbox's services, one after another. It takes `all` or `those-that-start`, and then for each service its
# name, the line that starts it, and the line that succeeds once it is ready.
#
# With `all`, a service that does not start makes this script print why and fail. Otherwise that goes to stderr.
longest_wait=60

start() {
    local log=~/.services/$1.log server probe
    mkdir -p ~/.services/"$1"
    rm -rf "$log" "$log".{ready,up,down}
    serve "$1" "$2" >/dev/null </dev/null &
    server=$!
    (until bash -c "$3" >"$log.ready" 2>&1; do sleep 0.02; done) >/dev/null 2>&1 </dev/null &
    probe=$!
    SECONDS=0
    while kill -0 $probe 2>/dev/null; do
        # A server may put itself in the background, so only a failure of its line is final.
        if [ -n "$server" ] && ! kill -0 "$server" 2>/dev/null; then
            wait "$server" || { give_up "$1" "exited with $? before it was ready" $probe; return; }
            server=
        fi
        [ $SECONDS -lt $longest_wait ] || { give_up "$1" "was not ready after $longest_wait seconds" $probe; return; }
        sleep 0.01
    done
    # Each side makes its mark before it looks for the other's, so one of them sees a failure at this very moment.
    : >"$log.up"
    [ ! -e "$log.down" ] || give_up "$1" "exited as soon as it was ready" $probe
}

# Runs a service's line. A failure after the service was ready goes to stderr, since it explains what fails next.
serve() {
    local log=~/.services/$1.log code
    { bash -c "$2" >"$log" 2>&1 && return; } 2>/dev/null
    code=$?
    : >"$log.down"
    if [ -e "$log.up" ]; then
        { echo "the service \`$1\` has exited with $code" && show 'Its log ends' "$log"; } >&2
        echo "The service has exited with $code." >>"$log"
    fi
    return $code
}

# Takes a service's name, what is wrong with it, and the process that waits for it. It says why, and fails.
give_up() {
    local log=~/.services/$1.log
    kill "$3" 2>/dev/null
    echo "the service \`$1\` $2"
    show 'Its log ends' "$log"
    show 'Its test of readiness printed' "$log.ready"
    return 1
}

# Only whole lines are shown, because a secret that is cut in two could not be masked.
show() {
    [ ! -s "$2" ] || printf '%s:\n%s\n' "$1" "$(tail -n 15 "$2" | sed '/.\{500\}/s/.*/(a long line)/')"
}

need=$1
shift
[ "$need" = all ] || exec >&2
while [ $# -gt 0 ]; do
    start "$1" "$2" "$3" || [ "$need" != all ] || exit 1
    shift 3
done
