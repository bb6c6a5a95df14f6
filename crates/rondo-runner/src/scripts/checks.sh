# shellcheck shell=bash
# Builds the workspace in which checks run, and keeps it as it was from one check to the next. It follows workspace.sh.
#
# TREE names the vault's file with the tree to check, such as result or old-tests. For the base there is no such file.
# shellcheck disable=SC2153,SC2154
set -euo pipefail
pristine=/rondo/pristine

# Makes a workspace of the base commit, what `setup` made and the changes, and nothing else. /rondo/from has what the
# loop's own `setup` left, if it has one: all of the space, or only what that changed in a clean one.
prepare_check() {
    [ -z "$COPIES_SETUP" ] || copy_setup
    if [ -d /rondo/from ] && [ ! -f /rondo/from/removed ]; then copy_space; fi
    if [ -n "$BASE" ] && [ ! -d /rondo/from ] && [ ! -e "$vault/baseline" ] && [ ! -d "$submodules" ] &&
        [ ! -d "$vault/git/lfs" ]; then
        check_out_at_once
    else
        [ -e /work/.git ] || check_out
        change_after_setup
    fi
}

# Goes straight to the tree, where the workspace holds nothing but its files and ignored ones, and git needs no help.
check_out_at_once() {
    local tree=$BASE
    [ ! -e "$vault/$TREE" ] || tree=$(<"$vault/$TREE")
    start_repository
    (
        write_references
        [ -e "$vault/$TREE" ] || exit 0
        use_vault
        commit_changes
    ) &
    local commit=$!
    # The tree's objects are read from the vault, so that the files need not wait for the commit.
    GIT_ALTERNATE_OBJECT_DIRECTORIES=$vault/git/objects write_files "$tree"
    wait $commit
    # Other attributes can change files that the patch does not, and a spare has those as the base's attributes made them.
    if grep -qsF .gitattributes "$vault/changes"; then rm /work/.git/index && git -C /work read-tree --reset -u HEAD; fi
    # The files have only just been written, so remember_tracked would find nothing to add.
    mkdir "$space/pristine"
    copy_repository "$space/pristine"
}

# Makes the changes in a workspace of the base.
change_after_setup() {
    local known=$vault/known-index
    rm -f "$known"
    if [ -f /rondo/from/removed ]; then
        [ -z "$BASE" ] || cp -p /work/.git/index "$known"
        remove_listed /rondo/from/removed
        copy_space
    elif [ ! -d /rondo/from ]; then
        known=/work/.git/index
    fi
    [ -e "$vault/$TREE" ] || return 0
    use_vault
    use_scratch_index
    change_tree "$baseline" "$(with_changes "$baseline" "$base" "$(<"$vault/$TREE")")" "$known"
    commit_changes
}

# Makes a workspace of the base commit and the changes alone, for `setup` to run in again.
check_out_result() {
    check_out
    use_vault
    change_tree "$base" "$(<"$vault/$TREE")" /work/.git/index
    commit_changes
}

# Makes the changes the workspace's HEAD, on the branch that they would be pushed to, which is how CI finds them.
commit_changes() {
    local tree commit
    tree=$(<"$vault/$TREE")
    if [ -z "$BASE" ] || [ "$tree" = "$(git rev-parse "$BASE^{tree}")" ]; then return 0; fi
    commit=$(git commit-tree -p "$BASE" -m "$MESSAGE" "$tree")
    git pack-objects -q --revs --stdout <<<"$commit"$'\n'"^$BASE" | workspace_git index-pack --stdin >/dev/null
    workspace_git update-ref "refs/heads/$RESULT_BRANCH" "$commit"
    workspace_git symbolic-ref HEAD "refs/heads/$RESULT_BRANCH"
    # With no scratch index, the files and the index are yet to be written.
    [ -n "${GIT_INDEX_FILE-}" ] || return 0
    git read-tree --reset -i "$tree"
    cp --remove-destination "$GIT_INDEX_FILE" /work/.git/index
}

# `setup` may have installed hooks there, which must not run where the vault is in reach.
# A workspace is built anew after a crash, so nothing in it is synced.
workspace_git() {
    git --git-dir=/work/.git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c core.fsync=none "$@"
}

# Undoes whatever an environment's setup did to tracked files, just as its cache would.
restore_tracked() {
    restore_patch
    git update-index -q --refresh >/dev/null || true
    git checkout-index -f -a
}

# Undoes whatever a second `setup` did to the patched files.
restore_patch() {
    use_vault
    use_scratch_index
    local patched=(git diff-tree -r -z --name-only --no-renames "$base" "$(<"$vault/$TREE")")
    git read-tree "$(<"$vault/$TREE")"
    "${patched[@]}" --diff-filter=D | xargs -0 -r rm -f -- 2>/dev/null || true
    "${patched[@]}" --diff-filter=d | git checkout-index -f -z --stdin
}

# Remembers the tracked files as the first check will find them. This and put_back run with no vault, because a check
# runs the agent's code.
remember_tracked() {
    [ -d /work/.git ] || return 0
    cd /work
    local is_unchanged=''
    if workspace_git diff-files --quiet --ignore-submodules; then is_unchanged=1; fi
    [ -n "$is_unchanged" ] || workspace_git update-index -q --ignore-submodules --refresh >/dev/null || true
    copy_repository $pristine
    [ -z "$is_unchanged" ] && [ -f $pristine/index ] || return 0
    use_pristine
    git diff-files -z --name-only --ignore-submodules | git update-index -z --remove --stdin
}

# Takes the folder in which to remember the workspace's .git and its index.
copy_repository() {
    cp -a /work/.git "$1/git"
    # git never writes into an index, but replaces it, so a link is as good as a copy.
    [ ! -f "$1/git/index" ] || ln "$1/git/index" "$1/index"
}

# Remembers the patched files as the tracked ones, for a run with no repository.
remember_patched() {
    cp -a "$vault/git" $pristine/git
    use_pristine
    git read-tree "$(<"$vault/$TREE")"
    cp -a $pristine/git/index $pristine/index
}

# Puts back the tracked files that a check has changed and prints the first names, and undoes what it staged or committed.
put_back() {
    [ -f $pristine/index ] || return 0
    use_pristine
    : >$pristine/rewritten
    if ! git diff-files --quiet --ignore-submodules; then
        git update-index -q --ignore-submodules --refresh >/dev/null || true
        git diff-files -z --name-only --ignore-submodules >$pristine/rewritten
    fi
    if [ -n "$BASE" ] && [ -d .git ]; then
        cp -a --remove-destination $pristine/git/{HEAD,refs} .git/
        if [ -L .git/index ] || [ ! -f .git/index ] || ! cmp -s $pristine/index .git/index; then
            cp -a --remove-destination $pristine/index .git/
        fi
    fi
    [ -s $pristine/rewritten ] || return 0
    open_up /work
    git checkout-index -f -u -z --stdin <$pristine/rewritten
    [ -z "$BASE" ] || workspace_git update-index -q --ignore-submodules --refresh >/dev/null || true
    head -z -n 10 $pristine/rewritten | tr '\0\n' '\n?'
}

use_pristine() {
    export GIT_DIR=$pristine/git GIT_WORK_TREE=/work
    cd /work
}

# Writes the trees that mix the code of one side with the tests of the other. Prints a word for each thing that the patch
# does: it `adds` or `modifies` or `deletes` tests, and changes other `code`.
split_tests() {
    use_vault
    use_scratch_index
    local result
    result=$(<"$vault/result")
    echo "$TEST_PATTERNS" >"$vault/test-patterns"
    with_tests_of "$base" "$result" >"$vault/old-tests"
    with_tests_of "$result" "$base" >"$vault/new-tests"
    # pytest's conftest.py decides how the old tests run, so one that the patch adds is not an added test here, and below
    # it counts as modifying them.
    with_changes "$(<"$vault/old-tests")" "$base" "$(<"$vault/new-tests")" --diff-filter=A -- ':!*conftest.py' \
        >"$vault/old-and-added-tests"
    git diff-tree -r --name-status --no-renames "$base" "$(<"$vault/new-tests")" |
        sed -E 's/^A.*conftest\.py$/modifies/; s/^A.*/adds/; s/^D.*/deletes/; s/^[MT].*/modifies/' | sort -u
    git diff-tree --quiet -r "$base" "$(<"$vault/old-tests")" || echo code
}

# Prints the second tree, with the tests of the first.
with_tests_of() {
    local list_tests=(git ls-files -z --cached --ignored --exclude-from="$vault/test-patterns")
    git read-tree "$1"
    "${list_tests[@]}" --stage >"$vault/tests"
    git read-tree "$2"
    "${list_tests[@]}" | git update-index -z --force-remove --stdin
    git update-index -z --index-info <"$vault/tests"
    git write-tree
}
