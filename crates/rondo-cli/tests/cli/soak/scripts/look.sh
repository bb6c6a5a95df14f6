#!/bin/sh
# Fails if it finds a trace of another sandbox, or a file that is out of date. $1 is `agent` or `check`.
#
# An agent may find its own traces, from an earlier attempt or from before a crash. A check may find only those that
# are in the patch.
name=trace-${RONDO_INPUT_MARK:?}
own=$name
[ "$1" = agent ] || own=nothing
status=0

saw() {
    echo "SAW A TRACE: $1"
    status=1
}

for place in ignored .git "$HOME" /tmp /var/tmp /dev/shm deps "$HOME/made" /tmp/made; do
    for path in "$place"/trace-*; do
        case ${path##*/} in
            'trace-*' | "$own" | "$own-lib") ;;
            *) saw "$path" ;;
        esac
    done
done

for place in deps "$HOME/made" /tmp/made; do
    cmp -s lock.txt "$place/lock" || saw "$place is from another setup"
    [ ! -e "$place/$own" ] || continue
    [ "$(cat "$place/edited" "$place/deleted" "$place/lib/20")" = "$(printf 'clean\nclean\n20')" ] ||
        saw "$place has been changed"
    [ "$(stat -c %a "$place/lock")" != 600 ] || saw "$place/lock has another mode"
done

# A new index makes git read every file, whatever the workspace's own index says of it.
export GIT_INDEX_FILE="/tmp/index-$$"
rm -f "$GIT_INDEX_FILE" "$GIT_INDEX_FILE.lock"
git read-tree "$RONDO_BASE" || exit
changed=$(git diff --name-only --no-renames "$RONDO_BASE" && git ls-files --others --exclude-standard) || exit
rm "$GIT_INDEX_FILE"
for path in $changed; do
    case $path in
        status.txt | src/0/* | "src/$name"/*) [ -d "src/$name" ] || saw "$path differs from the base" ;;
        *) saw "$path differs from the base" ;;
    esac
done
exit $status
