#!/bin/sh
# Leaves traces wherever a sandbox can write. $1 is their name, and $2 a tracked folder to rename.
set -e

# Where the kernel refuses to rename a folder, `mv` would copy it and hide that.
rename() {
    [ ! -d "$1" ] || perl -e 'rename $ARGV[0], $ARGV[1] or die "cannot rename $ARGV[0]: $!\n"' "$1" "$2"
}

mkdir -p ignored
for place in ignored .git "$HOME" /tmp /var/tmp /dev/shm; do
    : > "$place/$1"
done
for place in deps "$HOME/made" /tmp/made; do
    # The name comes first, so that an agent which is killed here knows the rest for its own when it is started again.
    : > "$place/$1"
    echo "$1" >> "$place/edited"
    rm -f "$place/deleted"
    chmod 600 "$place/lock"
    rename "$place/lib" "$place/$1-lib"
done
rename "$2" "src/$1"
