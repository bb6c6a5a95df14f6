# shellcheck shell=bash
# Starts a sandbox's services, one after another. Each is given as its name, the line that starts it, and the line that
# succeeds once it is ready. If one does not start, this prints why and fails.
longest_wait=60

start() {
    local log=~/.services/$1.log server probe
    mkdir -p ~/.services/"$1"
    rm -rf "$log" "$log.ready"
    bash -c "$2" >"$log" 2>&1 </dev/null &
    server=$!
    (until bash -c "$3" >"$log.ready" 2>&1; do sleep 0.02; done) >/dev/null 2>&1 </dev/null &
    probe=$!
    SECONDS=0
    while kill -0 $probe 2>/dev/null; do
        # A server may put itself in the background, so only a failure of its line is final.
        if [ -n "$server" ] && ! kill -0 "$server" 2>/dev/null; then
            wait "$server" || fail "$1" "exited with $? before it was ready"
            server=
        fi
        [ $SECONDS -lt $longest_wait ] || fail "$1" "was not ready after $longest_wait seconds"
        sleep 0.01
    done
}

fail() {
    local log=~/.services/$1.log
    echo "the service \`$1\` $2"
    show 'Its log ends' "$log"
    show 'Its test of readiness printed' "$log.ready"
    exit 1
}

# Only whole lines are shown, because a secret that is cut in two could not be masked.
show() {
    [ ! -s "$2" ] || printf '%s:\n%s\n' "$1" "$(tail -n 15 "$2" | sed '/.\{500\}/s/.*/(a long line)/')"
}

while [ $# -gt 0 ]; do
    start "$1" "$2" "$3"
    shift 3
done
