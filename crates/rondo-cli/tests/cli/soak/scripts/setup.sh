#!/bin/sh
# Makes the same files in each of the three places that a cached setup keeps. $1 is the file that it depends on.
set -e
for place in deps "$HOME/made" /tmp/made; do
    mkdir -p "$place/lib"
    for number in $(seq 20); do
        echo "$number" > "$place/lib/$number"
    done
    echo clean > "$place/edited"
    echo clean > "$place/deleted"
    cp "$1" "$place/lock"
done
