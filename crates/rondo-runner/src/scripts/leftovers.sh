# shellcheck shell=bash
# Finds the work that an agent left in git but not in the workspace's files: in a worktree, a stash, a branch or a tag,
# or in a commit that nothing names any more. Each becomes a patch on the base. It follows workspace.sh.
#
# The agent's .git is hostile, so git never reads its settings or hooks. Its references are copied into a scratch
# repository, which borrows its objects.
# shellcheck disable=SC2154
set -euo pipefail
scratch=$vault/scratch most_leftovers=20

# For each of the agent's worktrees, prints its folder below .git/worktrees, and then the folder with its files.
list_worktrees() {
    local metadata folder
    for metadata in /work/.git/worktrees/*; do
        [ -f "$metadata/gitdir" ] || continue
        folder=$(head -c 4096 "$metadata/gitdir")
        if [[ $folder = /*/.git && $folder != *$'\n'* && -f $folder ]]; then printf '%s\0' "$metadata" "${folder%/.git}"; fi
    done
}

# A worktree inside the workspace would put a second copy of the repository into the patch.
exclude_worktrees() {
    local metadata folder
    [ -d /work/.git/worktrees ] || return 0
    while IFS= read -r -d '' metadata && IFS= read -r -d '' folder; do
        [[ $folder != /work/* ]] || sed 's/[][*?\\]/\\&/g; s|$|/|' <<<"${folder#/work}" >>"$vault/git/info/exclude"
    done < <(list_worktrees)
}

# Takes the tree of the workspace's files. What cannot be made into a patch is added to the list of what was left out.
keep_leftovers() {
    # The functions below share these.
    local files=$1 kept=() kept_trees='' number=0 tree rule commit label
    mkdir -p "$vault/leftovers"
    find "$vault/leftovers" -type f ! -name 'earlier-*' -delete
    has_used_git || return 0
    copy_references
    local -x GIT_DIR=$scratch GIT_NO_REPLACE_OBJECTS=1
    while IFS=' ' read -r rule commit label; do
        if is_left_over "$rule" "$commit"; then write_leftover "$commit" "$label"; fi
    done < <(set +e && list_candidates 2>/dev/null)
    rm -rf "$scratch"
}

# Whatever is staged, stashed or committed makes an object, so with none and no worktree there is nothing to look for.
has_used_git() {
    [ -d /work/.git/objects ] || return 1
    [ -d /work/.git/worktrees ] || [ -n "$(find /work/.git/objects -name info -prune -o -type f -print -quit)" ]
}

copy_references() {
    rm -rf "$scratch"
    init_repository "$scratch"
    printf '%s\n' /work/.git/objects "$vault/git/objects" "$mirror/objects" >"$scratch/objects/info/alternates"
    [ ! -e "$mirror/shallow" ] || cp "$mirror/shallow" "$scratch/"
    (cd /work/.git && find HEAD index sharedindex.* packed-refs refs logs MERGE_AUTOSTASH rebase-*/autostash \
        -type f -size -64M -exec cp --parents -t "$scratch" {} +) 2>/dev/null || true
    # git would not take it for a repository with a broken HEAD.
    grep -qE '^(ref: refs/|[0-9a-f]{40})' "$scratch/HEAD" || echo "$BASE" >"$scratch/HEAD"
}

# Prints a rule, a commit and a label for each place where work may be. The rule says when the workspace counts as having
# that work already:
#   same       when each file that the commit changes has the same content in the workspace
#   committed  when the workspace changes those files too, since the agent went on from the commit
#   staged     when the workspace changes the files that the index changes
list_candidates() {
    local metadata folder head commit count=0
    while IFS= read -r -d '' metadata && IFS= read -r -d '' folder && [ $((count += 1)) -le 100 ]; do
        head=$(head -c 4096 "$metadata/HEAD")
        head=$(git rev-parse -q --verify --end-of-options "${head#ref: }^{commit}") || head=$BASE
        echo "same $(snapshot_worktree "$folder" "$head") worktree-${folder##*/}"
    done < <(list_worktrees)
    git reflog show -n 100 --format='same %H stash-%gs' refs/stash
    head -q -n 1 "$scratch"/{MERGE_AUTOSTASH,rebase-*/autostash} | sed 's/.*/same & autostash/'
    git for-each-ref --count=1000 --no-merged=HEAD --no-merged="${TARGET_COMMIT:-$BASE}" --sort=-committerdate \
        --format='same %(objectname) %(refname:short)' refs/heads
    git for-each-ref --format='same %(objectname) tag-%(refname:short)' refs/tags |
        grep -vFf <(git --git-dir="$mirror" for-each-ref --format='%(objectname)' refs/tags) | head -n 100
    # Each line of the log begins with the commit that HEAD had before the move.
    sed -nE 's/^(\w+) [^\t]*\t(checkout|reset): .*/same \1 abandoned-commit/p' "$scratch/logs/HEAD" | tac | uniq | head -n 100
    echo "committed $(git rev-parse -q --verify HEAD) last-commit"
    [ ! -s "$scratch/index" ] || echo "staged $(git commit-tree -p HEAD -m Staged "$(git write-tree)") staged"
    list_own_tips | while read -r commit; do describe_unnamed "$commit"; done
}

# Prints the candidate for a commit that no reference may name any more, unless `--amend` has replaced it.
describe_unnamed() {
    if git log -1 --format=%s "$1^2" | grep -q '^index on '; then
        echo "committed $1 dropped-stash"
    elif ! grep -q "^$1 " "$scratch/logs/HEAD"; then
        echo "same $1 unnamed-commit"
    elif ! grep -q "^$1 .*"$'\t''commit (amend)' "$scratch/logs/HEAD"; then
        echo "committed $1 unnamed-commit"
    fi
}

# Prints the latest commit of each line of work that the agent has made, whether or not anything still names it. Those in
# its own object folder are its own, because the base's history is borrowed from the mirror.
list_own_tips() {
    mkdir "$scratch/own-objects"
    ln -s /work/.git/objects/{pack,??} "$scratch/own-objects/"
    GIT_OBJECT_DIRECTORY=$scratch/own-objects git cat-file --batch-all-objects --batch-check='%(objecttype) %(objectname)' |
        sed -n 's/^commit //p' | head -n 10000 |
        git rev-list --stdin -n 200 --not "$BASE" ${TARGET_COMMIT:+"$TARGET_COMMIT"} --remotes --glob=refs/notes |
        xargs -r git merge-base --independent
}

# Prints a commit of a worktree's files as they are now. It is called in a subshell, since it changes folder.
snapshot_worktree() {
    local -x GIT_WORK_TREE=$1 GIT_INDEX_FILE=$scratch/worktree-index
    cd "$1" && git read-tree "$2" || return
    [ -n "${is_open-}" ] || open_up "$1"
    # A nested repository is listed as a folder, and is passed over like a file that is too large.
    # shellcheck disable=SC2016
    { git diff-files -z --name-only --ignore-submodules && git ls-files -z --others --exclude-standard; } | sed -z 's|^|./|' |
        xargs -0 -r bash -c 'find "$@" -maxdepth 0 ! -type d ! -size "+${LARGEST_FILE}c" -printf "%s %p\0"' find >"$scratch/files"
    local bytes=0 size
    while read -r size; do bytes=$((bytes + size)); done < <(cut -z -d ' ' -f 1 "$scratch/files" | tr '\0' '\n')
    if [ $bytes -gt "$LARGEST_PATCH" ]; then printf 'the worktree %s\0' "$1" >>"$vault/left-out" && return; fi
    git ls-files -z --deleted | git update-index -z --force-remove --stdin
    cut -z -d ' ' -f 2- "$scratch/files" | git update-index -z --add --replace --stdin
    if git diff-index --cached --quiet "$2"; then echo "$2"; else git commit-tree -p "$2" -m Worktree "$(git write-tree)"; fi
}

is_left_over() {
    local rule=$1 commit=$2 earlier start=$BASE
    [[ $commit =~ ^[0-9a-f]{40,64}$ && $commit != "$BASE" ]] && git cat-file -e "$commit^{commit}" 2>/dev/null || return 1
    # A commit is not left over if it is in the repository's own history, or in a patch that has been written already.
    for earlier in "$BASE" $TARGET_COMMIT "${kept[@]}"; do
        if git merge-base --is-ancestor "$commit" "$earlier" 2>/dev/null; then return 1; fi
    done
    if [ "$rule" = same ] && git merge-base --is-ancestor "$commit" HEAD 2>/dev/null; then return 1; fi
    tree=$(tree_of "$commit" 2>/dev/null) || return 1
    [ "$rule" != staged ] || start=$commit^
    changed_paths "$start" "$tree" >"$scratch/own"
    if [ "$rule" = same ]; then
        changed_paths "$files" "$tree" | comm -z -12 "$scratch/own" - >"$scratch/missing"
    else
        changed_paths "$start" "$files" | comm -z -23 "$scratch/own" - >"$scratch/missing"
    fi
    [ -s "$scratch/missing" ] && [[ " $kept_trees " != *" $tree "* ]]
}

changed_paths() {
    git diff-tree -r -z --name-only --no-renames "$1" "$2" | sort -z
}

# A stash keeps its untracked files in a third parent.
tree_of() {
    local -x GIT_INDEX_FILE=$scratch/stash-index
    if git rev-parse -q --verify "$1^3" >/dev/null; then
        git read-tree "$1" && git ls-tree -r -z "$1^3" | git update-index -z --index-info && git write-tree
    else
        git rev-parse --verify "$1^{tree}"
    fi
}

# Writes the patch of the tree that is_left_over has just found.
write_leftover() {
    # A branch may be named in any alphabet.
    local LC_ALL=C.UTF-8
    local label=${2//[^[:alnum:]._]/-} format=--binary
    kept+=("$1") kept_trees+=" $tree"
    # A binary patch is compressed, so no secret in it could be masked.
    [ -z "$HAS_SECRETS" ] || format=--text
    local patch=$vault/leftovers/$((number += 1))-${label:0:60}.patch
    if [ "$number" -gt $most_leftovers ] ||
        ! (ulimit -f $((LARGEST_PATCH / most_leftovers / 1024)) && exec git diff-tree -r -p -M $format "$BASE" "$tree" >"$patch"); then
        rm -f "$patch"
        printf 'the commit %s in .git\0' "$1" >>"$vault/left-out"
    fi
}
