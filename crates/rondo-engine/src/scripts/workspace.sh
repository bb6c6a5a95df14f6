# shellcheck shell=bash
# All of Rondo's git work on a workspace. It runs in a sandbox, because what an agent has written is hostile.
#
# The vault is a repository that no agent, setup or check ever sees. Snapshots go through it, so nothing in the
# workspace's own .git (settings, hooks, excludes, index) has any say. Only plumbing is used: `git add` and `git status`
# would start git inside any nested repository, with that repository's settings.
#
# Takes the name of one function below. BASE is the commit to start from, or empty for a run with no repository.
set -euo pipefail
vault=/rondo/vault mirror=/rondo/mirror

init_repository() {
    GIT_DIR=$1 GIT_WORK_TREE=/work git init -q --template= -b main --object-format="$FORMAT"
    mkdir "$1/info" "$1/hooks"
    # Never wanted in a patch, and often ignored only in a developer's own settings.
    printf '%s\n' __pycache__/ node_modules/ .venv/ '*.egg-info/' >"$1/info/exclude"
}

check_out() {
    [ -n "$BASE" ] || return 0
    init_repository /work/.git
    echo $mirror/objects >/work/.git/objects/info/alternates
    [ ! -e $mirror/shallow ] || cp $mirror/shallow /work/.git/
    git --git-dir=$mirror show-ref --tags >/work/.git/packed-refs || true
    git -C /work reset -q --hard "$BASE"
}

# Makes the agent's workspace. The vault starts as a copy, while that is still Rondo's own.
prepare() {
    check_out
    cp -a /work/.git $vault/git
}

copy_space() {
    cp -a --reflink=auto /rondo/from/work/. /work/
    cp -a --reflink=auto /rondo/from/home/. /home/rondo/
    cp -a --reflink=auto /rondo/from/tmp/. /tmp/
}

use_vault() {
    [ -d $vault/git ] || init_repository $vault/git
    export GIT_DIR=$vault/git GIT_WORK_TREE=/work
    if [ -n "$BASE" ]; then base=$(git rev-parse "$BASE^{tree}"); else base=$(git hash-object -t tree /dev/null); fi
    if [ -e $vault/baseline ]; then baseline=$(<$vault/baseline); else baseline=$base; fi
}

# Records the workspace as a tree, in $tree. Takes further folders to make readable.
snapshot() {
    [ ! -e $vault/git/index.lock ] || rm $vault/git/index.lock
    # A pipe would block git for ever, and a closed file or folder would stop it.
    find /work "$@" \( -type d ! -perm -u=rwx -exec chmod u+rwx {} \; \) -o \( -type f ! -perm -u=r -exec chmod u+r {} + \) \
        -o \( \( -type p -o -type s \) -exec rm -f {} + \)
    cd /work
    : >$vault/left-out
    git ls-files -z --modified --others --exclude-standard >$vault/touched
    if [ -s $vault/touched ]; then stage; fi
    tree=$(git write-tree)
}

stage() {
    local changed=(git diff-files -z --name-only --ignore-submodules)
    git update-index -q --ignore-submodules --refresh >/dev/null || true
    "${changed[@]}" --diff-filter=D | git update-index -z --force-remove --stdin
    # A folder in this list is a repository of its own.
    # shellcheck disable=SC2016
    { "${changed[@]}"; git ls-files -z --others --exclude-standard; } | sed -z 's|^|./|' |
        xargs -0 -r bash -c 'find "$@" -maxdepth 0 \( -type d -o -size "+${LARGEST_FILE}c" \) -print0 >>"$0"
                             find "$@" -maxdepth 0 ! -type d ! -size "+${LARGEST_FILE}c" -print0' $vault/left-out |
        git update-index -z --add --replace --stdin
}

# Remembers what `setup` made, so that it stays out of the patch.
record_baseline() {
    use_vault
    snapshot
    echo "$tree" >$vault/baseline
}

# Leaves in the vault the agent's tree, the list of its changes, and the patch.
collect() {
    use_vault
    snapshot /rondo/out
    if [ "$tree" = "$baseline" ]; then
        : >$vault/changes
        : >$vault/inline-tests
    else
        write_patch
    fi
    echo "$tree" >$vault/tree
}

write_patch() {
    # From here on, without the workspace's attributes, which could make a change look binary.
    rm -f $vault/index $vault/index.lock
    cd $vault
    export GIT_WORK_TREE=$vault GIT_INDEX_FILE=$vault/index
    local result=$tree
    if [ "$baseline" != "$base" ]; then
        # The base commit, with just those paths that the agent changed after `setup`.
        git read-tree "$base"
        git diff-tree -r --no-renames "$baseline" "$tree" | sed -E 's/^:[0-9]+ ([0-9]+) \w+ (\w+) [A-Z]/\1 \2/' |
            git update-index --index-info
        result=$(git write-tree)
        rm $vault/index
    fi
    (ulimit -f $((LARGEST_PATCH / 1024)) && exec git diff-tree -r -p -M --binary "$base" "$result" >$vault/draft)
    git diff-tree -r -z --numstat --no-renames "$base" "$result" >$vault/changes
    # Rust keeps unit tests beside the code, so a path does not tell.
    git diff-tree -r --name-only -G 'assert|#\[(.*test|ignore)' "$base" "$result" -- '*.rs' >$vault/inline-tests
    mv $vault/draft $vault/patch
}

# Makes a workspace of the base commit, what `setup` made and the agent's changes, and nothing else.
prepare_check() {
    if [ -d /rondo/from ]; then copy_space; else check_out; fi
    [ -e $vault/tree ] || return 0
    use_vault
    cd /work
    rm -f $vault/index $vault/index.lock
    export GIT_INDEX_FILE=$vault/index
    git read-tree "$baseline"
    git update-index -q --refresh >/dev/null || true
    git read-tree --reset -u "$(<$vault/tree)"
}

"$1"
