# shellcheck shell=bash
# Does Rondo's git work on a workspace; the other scripts follow it. It runs in a sandbox, because what an agent has
# written is hostile.
#
# The vault is a repository that no agent, setup or check ever sees. Snapshots go through it, so nothing in the
# workspace's own .git (settings, hooks, excludes, index) has any say. Only plumbing is used: `git add` and `git status`
# would start git inside any nested repository, with that repository's settings.
#
# Three trees matter: base, the commit's; baseline, as `setup` left it; and result, the base with the agent's changes,
# which the patch leads to.
#
# Rondo adds a call of one function. BASE is the commit to start from, or empty for a run with no repository.
set -euo pipefail
vault=/rondo/vault mirror=/rondo/mirror
# This is the exit code by which a shell reports a program that passed its file size limit.
too_large=153
submodules=$mirror/submodules
# A partial clone may not have been able to give the target.
[ -z "$TARGET" ] || git --git-dir=$mirror cat-file -e "$TARGET_COMMIT" 2>/dev/null || TARGET='' TARGET_COMMIT=''

# Makes the agent's workspace. The vault starts as a copy, while that is still Rondo's own.
prepare() {
    [ -n "$BASE" ] || return 0
    check_out
    cp -a /work/.git $vault/git
    # With line ends that contradict its attributes, a file differs from the commit as soon as it is checked out.
    if grep -qF .gitattributes /work/.git/index; then record_baseline; fi
}

# Makes the agent's workspace around what an environment's setup made. All of that can be read, which saves a walk.
prepare_on_setup() {
    local is_checked_out=1
    check_out
    [ -z "$BASE" ] || cp -a /work/.git $vault/git
    if [ -n "$BASE" ] && grep -qF .gitattributes /work/.git/index; then is_checked_out=''; fi
    if [ -n "$is_checked_out" ] && shows_only_the_commit; then : >$vault/gitlinks; else is_open=1 record_baseline; fi
}

prepare_on_copy_of_setup() {
    copy_setup
    prepare_on_setup
}

# Leaves only what an environment's setup made, which is the same for every commit with the same inputs.
remove_checkout() {
    open_space
    [ -n "$BASE" ] || return 0
    use_vault
    cd /work
    empty_submodules
    # Each fails on a folder that has something of the setup's in it.
    git ls-files -z | xargs -0 -r rm -f -- 2>/dev/null || true
    git ls-tree -r -d -z --name-only "$BASE" | sort -zr | xargs -0 -r rmdir -- 2>/dev/null || true
    rm -rf .git
}

# Remembers what `setup` made, so that it stays out of the patch.
record_baseline() {
    use_vault
    [ -n "${is_open-}" ] || open_space
    is_open=1 snapshot
    # Without the file, the baseline is known to be the base, which spares later steps the work of telling them apart.
    if [ -e $vault/staging ]; then
        git write-tree >$vault/baseline
        [ "$(<$vault/baseline)" != "$(git rev-parse "$base^{tree}")" ] || rm $vault/baseline
    fi
    mv $vault/unstaged $vault/unstaged-before
    rm -f $vault/staging
}

# Leaves in the vault the patch, the list of its changes, and the list of what could not go into it.
collect() {
    use_vault
    most_staged=$LARGEST_CHANGE snapshot /rondo/out
    [ -e $vault/unstaged-before ] || : >$vault/unstaged-before
    if [ -s $vault/unstaged ]; then list_left_out | sort -z; fi >$vault/left-out
    # Every folder has been made readable, so only the length of its path is left as a cause.
    if [[ $warnings = *'not open directory'* ]]; then printf 'paths of over 4,096 bytes\0' >>$vault/left-out; fi
    local tree
    tree=$(vault_git write-tree)
    [ -z "$BASE" ] || keep_leftovers "$tree"
    list_hook_files >$vault/hook-files
    # This is absent while no attempt has touched anything.
    if [ -e $vault/staging ]; then write_patch "$tree"; fi
}

# Lists what no patch can hold. Of what `setup` made, such as a submodule's checkout, it lists only what has been
# written to since.
list_left_out() {
    local path
    comm -z -23 $vault/unstaged $vault/unstaged-before
    comm -z -12 $vault/unstaged $vault/unstaged-before | while IFS= read -r -d '' path; do
        [ -z "$(find "./$path" \( -name .git -o -name __pycache__ -o -name node_modules \) -prune \
            -o ! -type d -newer $vault/unstaged-before -print -quit 2>/dev/null)" ] || printf '%s\0' "$path"
    done
}

# Lists the files that, by the notes of watch-hooks.sh, only the repository's hooks have changed.
list_hook_files() (
    state=/home/rondo/.claude/rondo
    [ -f $state/seen ] && [ -f $state/hook ] && [ -f $state/agent ] || exit 0
    cut -z -d ' ' -f 2- $state/seen | xargs -0 -r stat --printf '%.9Z %n\0' -- | sort -z | comm -z -12 - $state/seen |
        cut -z -d ' ' -f 2- | sort -z | comm -z -12 - <(sort -zu $state/hook) | comm -z -23 - <(sort -zu $state/agent) |
        head -c 1M || true
) 2>/dev/null

# Collects and packs while the agent may be at work. The real vault is in /rondo/from.
collect_aside() {
    cp -a /rondo/from/. $vault/
    use_vault
    [ -z "$LAYOUT_FOLDER" ] || printf '%s\n' "$LAYOUT_FOLDER/" "$LAYOUT_RESULT" >>$vault/git/info/exclude
    is_open=1 collect
    pack
}

# Writes a checkpoint. tar exits with 1 if a file has changed while it was read.
pack() {
    ulimit -f $((LARGEST_CHANGE / 1024))
    write_archive rondo/out rondo/checkpoint/{conversation,conversation-stage,stage,heard,report,recall,transcript,held} \
        rondo/vault/{patch,readable,added,changes,inline-tests,result,leftovers,lfs,dangling-pointers,moved-submodules}
}

# Writes the archive from which a later run resumes the agent's conversation. What watch-hooks.sh has noted is about
# this run's files.
pack_conversation() {
    ulimit -f $((LARGEST_PATCH / 1024))
    write_archive --gzip --exclude=home/rondo/.claude/rondo rondo/checkpoint/{conversation,conversation-stage,heard,recall}
}

write_archive() {
    list_conversation |
        tar -c -f /rondo/checkpoint/archive.tar -C / --sparse --ignore-failed-read --warning=none "$@" --null -T - ||
        [ $? = 1 ]
}

# Lists the paths, from the root, in which the agent keeps its conversation. ACP does not say where that is, so for such
# an agent they are the files that have changed in its home folder since `setup`, apart from packages and caches.
list_conversation() (
    [ -e $vault/set-up-at ] || exec printf 'home/rondo/%s\0' .claude .claude.json .codex
    cd /
    find home/rondo -regextype posix-extended \
        -regex 'home/rondo/(go|\.(cache|npm|cargo|rustup|m2|gradle|venv|gem|bun|yarn|services|local/(bin|lib|share/(pnpm|uv))))|.*/node_modules' \
        -prune -o -type f -cnewer $vault/set-up-at -print0 2>/dev/null || true
)

# Prints those of the ids in MESSAGES that the conversation CONVERSATION holds. Claude Code also writes down a message
# that it has only queued.
find_messages() {
    cd /
    if [ -e $vault/set-up-at ]; then
        list_conversation
    else
        find home/rondo/{.claude/projects,.codex/sessions} -type f -name "*$CONVERSATION.jsonl" -print0 2>/dev/null
    fi | xargs -0 -r grep -ahF -e "$MESSAGES" -- | grep -av '"type":"queue-operation"' | grep -aoF -e "$MESSAGES" |
        sort -u || true
}

unpack() {
    [ ! -s /rondo/checkpoint/archive.tar ] || tar -x -f /rondo/checkpoint/archive.tar -C / --no-overwrite-dir
}

# Brings a fresh workspace to the patch of a checkpoint, as if it had been collected here.
take_over() {
    # The agent's git is not in a checkpoint, so what was found in it cannot be found again.
    for patch in "$vault"/leftovers/*; do [ ! -f "$patch" ] || mv "$patch" "$vault/leftovers/earlier-${patch##*/}"; done
    [ -s $vault/patch ] || return 0
    use_vault
    use_scratch_index
    git read-tree "$base"
    git apply --cached --whitespace=nowarn $vault/patch
    local result object
    result=$(git write-tree)
    list_moved_submodules "$result"
    for object in "$vault"/lfs/*; do
        [ ! -f "$object" ] || install -D -m 644 "$object" "$(lfs_path "$(sha256sum <"$object" | cut -c 1-64)")"
    done
    change_tree "$baseline" "$(with_changes "$baseline" "$base" "$result")" $vault/git/index
    : >$vault/staging
}

# Follows take_over, once the commits to which the patch moves submodules have been fetched.
move_submodules() {
    local commit path
    use_vault
    cd /work
    while IFS=' ' read -r -d '' _ commit path; do
        fill_submodule "/work/$path" "$commit"
        workspace_git update-index --add --replace --cacheinfo "160000,$commit,$path"
    done <$vault/moved-submodules
}

# Takes the tree that the workspace has, the one that it is to have, and an index that may know some of its files already.
change_tree() {
    use_scratch_index
    [ ! -f "$3" ] || cp -p "$3" "$GIT_INDEX_FILE"
    git read-tree --reset -i "$1"
    git update-index -q --refresh >/dev/null || true
    remove_former_submodules "$1" "$2"
    git read-tree --reset -u "$2"
    fill_submodules
}

# Copies the files of a loop's `layout` from /rondo/launch. A skill may look for them at the top, or where it starts.
lay_out() {
    for folder in /work "/work/$WORKDIR"; do
        rm -rf "${folder:?}"/{"${LAYOUT_FOLDER:?}","${LAYOUT_RESULT:?}"}
        [ ! -d "$folder" ] || cp -R /rondo/launch "$folder/$LAYOUT_FOLDER"
    done
}

# Undoes lay_out, and hands on the result. One byte more than a result may have shows that it is too large.
put_away() {
    for folder in . "./$WORKDIR"; do
        local result=$folder/${LAYOUT_RESULT:?}
        if [ -d /rondo/out ] && [ -f "$result" ] && [ ! -L "$result" ]; then
            rm -rf /rondo/out/{result.json,"$LAYOUT_RESULT"}
            head -c 1048577 "$result" | tee /rondo/out/result.json >"/rondo/out/$LAYOUT_RESULT"
        fi
        rm -rf "${folder:?}/${LAYOUT_FOLDER:?}" "$result"
    done
    git --literal-pathspecs ls-files -z -- {.,"./$WORKDIR"}/{"$LAYOUT_FOLDER","$LAYOUT_RESULT"} |
        git checkout-index -f -z --stdin
}

# Leaves in the workspace only what the patch could not hold, and the history of its submodules. If one of those paths
# cannot be named, nothing is removed.
keep_only_left_out() {
    cd /work
    local kept
    kept=$(mktemp -d .kept.XXXXXX)
    { cat $vault/left-out && if [ -d .git/modules ]; then printf '.git/modules\0'; fi; } |
        xargs -0 cp -al --parents -t "$kept" -- || { rm -rf "$kept" && exit 1; }
    find . -mindepth 1 -maxdepth 1 ! -name "$kept" -exec rm -rf -- {} +
    find "$kept" -mindepth 1 -maxdepth 1 -exec mv -t . -- {} +
    rmdir "$kept"
}

# Undoes the work of the earlier stages in such a copy, because the candidate's checkpoint holds that too.
undo_changes() {
    use_vault
    snapshot
    change_tree "$(git write-tree)" "$baseline" $vault/git/index
    rm -rf $vault/{patch,readable,added,changes,inline-tests,result,leftovers,lfs,dangling-pointers,moved-submodules}
    find /rondo/out -mindepth 1 -delete
}

check_out() {
    [ -n "$BASE" ] || return 0
    start_repository
    write_references &
    local references=$!
    write_files "$BASE"
    wait $references
    if [ -d "$submodules" ]; then (cd /work && git config submodule.active . && is_checking_out=1 fill_submodules); fi
}

# This runs beside the git that writes the files, which would fail on a half-written list of tags.
write_references() {
    git --git-dir=$mirror show-ref --tags >/work/.git/tags-draft || true
    mv /work/.git/tags-draft /work/.git/packed-refs
    git -C /work update-ref HEAD "$BASE"
    # As in a clone, each branch is also the origin's. A loop with `carry` is ahead of that.
    if [ -n "$TARGET" ]; then
        set_reference "refs/remotes/origin/$TARGET" "$TARGET_COMMIT"
        set_reference "refs/heads/$TARGET" "$TARGET_COMMIT"
    fi
    set_reference "refs/remotes/origin/$BRANCH" "$ORIGIN"
    local default=/work/.git/refs/remotes/origin/HEAD
    [ -d $default ] || echo "ref: refs/remotes/origin/${TARGET:-$BRANCH}" >$default
}

start_repository() {
    init_repository /work/.git
    echo $mirror/objects >/work/.git/objects/info/alternates
    [ ! -e $mirror/shallow ] || cp $mirror/shallow /work/.git/
}

# git cannot have both `main` and `main/fix`, so the second of two such names is left out.
set_reference() {
    git -C /work update-ref "$1" "$2" 2>/dev/null || true
}

init_repository() {
    GIT_DIR=$1 GIT_WORK_TREE=/work git init -q --template= -b "$BRANCH" --object-format="$FORMAT"
    mkdir "$1/info" "$1/hooks"
    # These are never wanted in a patch, and are often ignored only in a developer's own settings.
    printf '%s\n' __pycache__/ node_modules/ .venv/ '*.egg-info/' >"$1/info/exclude"
}

use_vault() {
    [ -d $vault/git ] || init_repository $vault/git
    export GIT_DIR=$vault/git GIT_WORK_TREE=/work
    if [ -n "$BASE" ]; then base=$BASE; else base=$(git hash-object -t tree /dev/null); fi
    if [ -e $vault/baseline ]; then baseline=$(<$vault/baseline); else baseline=$base; fi
}

# Writes the vault's index without its checksum, which halves the time of writing it. Tools that are built on libgit2
# refuse such an index, so a workspace never gets one.
vault_git() {
    git -c index.skipHash=true "$@"
}

use_scratch_index() {
    rm -f $vault/index $vault/index.lock
    export GIT_INDEX_FILE=$vault/index
    cd "$GIT_WORK_TREE"
}

# Brings the vault's index up to the workspace, and lists what is not in it. Takes further folders to make readable.
snapshot() {
    [ ! -e $vault/git/index.lock ] || rm $vault/git/index.lock
    # Each walk costs as much as the repository is large, so they run side by side, and the usual change needs no more.
    list_touched &
    local touched=$!
    if [ -z "${is_open-}" ]; then open_work "$@"; fi >$vault/opened
    cd /work
    if [ -s $vault/opened ] || [ -d /rondo/launch ]; then
        # What git has seen so far is out of date, and it may even be waiting for a pipe that is now gone.
        { kill -KILL $touched && wait $touched; } 2>/dev/null || true
        [ ! -d /rondo/launch ] || put_away
        list_touched &
        touched=$!
    fi
    exclude_worktrees
    note_gitlinks &
    list_untracked
    wait $!
    wait $touched
    : >$vault/unstaged
    if [ -s $vault/touched ] || [ -s $vault/untracked ] || has_submodules; then stage; fi
}

# Lists the tracked files that are gone or have other times, each after a record with its kind of change. It is called in
# the background, and git takes the place of that process so that it can be ended.
list_touched() {
    exec >$vault/touched
    [ -n "${is_checked_out-}" ] || exec git diff-files -z --name-status --ignore-submodules
}

# The list is kept from one snapshot to the next, because only stage_submodules changes the index's submodules.
note_gitlinks() {
    [ ! -e $vault/gitlinks ] || return 0
    list_gitlinks >$vault/gitlinks-draft
    mv $vault/gitlinks-draft $vault/gitlinks
}

# What git says is kept in a variable, because a file would lose it on a full disk.
list_untracked() {
    warnings=$(git ls-files -z --others --exclude-standard 2>&1 >$vault/untracked) || { echo "$warnings" >&2 && exit 1; }
}

has_submodules() {
    [ -s $vault/gitlinks ] || [ -e .gitmodules ] || compgen -G '*/.gitmodules' >/dev/null
}

# Opens what git must read to find the changes, and prints a dot for each. Looking at no other file's mode, and into no
# ignored folder at the top, saves most of the walk's time.
open_work() {
    local path skipped=()
    local open=(\( -type d ! -perm -u=rwx -printf . -exec chmod u+rwx {} \; \)
        -o \( \( -type p -o -type s \) -printf . -exec rm -f {} + \)
        -o \( -name '.git*' -type f ! -perm -u=r -printf . -exec chmod u+r {} + \))
    find /work -maxdepth 1 "${open[@]}"
    while IFS= read -r -d '' path; do
        [[ ! $path =~ ^\./[[:alnum:]._-]+$ ]] || skipped+=(-path "/work/${path#./}" -prune -o)
    done < <(cd /work && find . -mindepth 1 -maxdepth 1 -type d ! -name .git -print0 | head -z -n 100 |
        git check-ignore -z --stdin 2>/dev/null)
    find /work "${skipped[@]}" "${open[@]}"
    [ ! -d /work/.git ] || set -- /work/.git "$@"
    [ $# = 0 ] || open_up "$@"
}

# A pipe would block git for ever, and a closed file or folder would stop it.
open_up() {
    find "$@" \( -type d ! -perm -u=rwx -exec chmod u+rwx {} \; \) \
        -o \( -type f ! -perm -u=r -exec chmod u+r {} + \) -o \( \( -type p -o -type s \) -exec rm -f {} + \)
}

stage() {
    local is_plain=1 deleted=$vault/deleted refused
    : >$vault/staging
    sed -zn 'N; s/^D\x00//p' $vault/touched >$deleted
    # A folder or a link in the place of a tracked file hides its own files from git for as long as that is in the index.
    if [ -s $deleted ]; then vault_git update-index -z --force-remove --stdin <$deleted; fi &
    local removal=$! path
    while IFS= read -r -d '' path; do [[ ! -e $path && ! -L $path ]] || is_plain=''; done <$deleted
    if has_submodules || grep -qz '/$' $vault/untracked; then is_plain=''; fi
    [ -z "$is_plain" ] || { sed -zn 'N; s/^[^D]\x00//p' $vault/touched && cat $vault/untracked; } | list_sizes all ||
        is_plain=''
    wait $removal
    if [ -z "$is_plain" ]; then
        rm $vault/gitlinks
        git update-index -q --ignore-submodules --refresh >/dev/null || true
        stage_submodules
        open_nested_repositories
        list_unstaged >$vault/untracked
        list_sizes <$vault/untracked || exit $too_large
    fi
    refused=$(cut -z -d ' ' -f 2- $vault/staging | vault_git update-index -z --add --replace --stdin 2>&1) ||
        { echo "$refused" >&2 && exit 1; }
    if [ -z "$is_plain" ] || [ -n "$refused" ]; then
        git ls-files -z -- "*/$placeholder" | git update-index -z --force-remove --stdin
        { list_unstaged && list_changed_submodules; } | sort -zu >$vault/unstaged
    fi
}

# Reads paths, and lists with their sizes the files that a patch can hold. It fails if those are too large together, and
# with `all` also if there is any other. The sizes are judged before any file is read, because sparse files cost an agent
# nothing.
list_sizes() {
    local bytes=0 size
    # shellcheck disable=SC2016
    sed -z 's|^|./|' | xargs -0 -r bash -c 'find "$@" -maxdepth 0 \( -type f ! -perm -u=r -exec chmod u+r {} + -o -true \) \
        \( ! -type d ! -size "+${LARGEST_FILE}c" -printf "%s %p\0" -o -printf "other\0" \)' find >$vault/sizes || exit 1
    sed -z '/^other$/d' $vault/sizes >$vault/staging || exit 1
    if [ $# -gt 0 ] && grep -qzx other $vault/sizes; then return 1; fi
    [ -n "${most_staged-}" ] || return 0
    while read -r size; do bytes=$((bytes + size)); done < <(cut -z -d ' ' -f 1 $vault/staging | tr '\0' '\n')
    [ $bytes -le "$most_staged" ]
}

# git looks into a folder that has a .git of its own only if the index has something below it.
placeholder=.rondo-placeholder
open_nested_repositories() {
    local empty
    empty=$(git hash-object -w --stdin </dev/null)
    for _ in {1..8}; do
        git ls-files -z --others --exclude-standard | sed -zn "s|^.*/\$|100644 $empty\t&$placeholder|p" >$vault/nested
        [ -s $vault/nested ] || break
        git update-index -z --index-info <$vault/nested
    done
}

list_unstaged() {
    git diff-files -z --name-only --ignore-submodules --diff-filter=d
    git ls-files -z --others --exclude-standard
}

# Takes the tree of the workspace's files.
write_patch() {
    local tree=$1
    # This runs without the workspace's attributes, which could make a change look binary.
    GIT_WORK_TREE=$vault
    use_scratch_index
    local result=$tree
    if [ "$baseline" != "$base" ]; then
        result=$(with_changes "$base" "$baseline" "$tree")
        rm $vault/index
    fi
    (ulimit -f $((LARGEST_PATCH / 1024)) && exec git diff-tree -r -p -M --binary "$base" "$result" >$vault/draft)
    list_changes "$result" &
    local listing=$!
    set_aside_lfs_objects
    list_dangling_pointers "$result" >$vault/dangling-pointers
    if [ -n "$HAS_SECRETS" ]; then
        git -c core.quotePath=false diff-tree -r -p -M --text "$base" "$result" >$vault/readable
        git diff-tree -r -z --name-only --no-renames --diff-filter=A "$base" "$result" >$vault/added
        git diff-tree -r -p -M --text --output-indicator-new='>' "$base" "$result" | sed -n '/^>/p' >>$vault/added
        find $vault/lfs -type f -exec cat {} + >>$vault/added
    fi
    wait $listing
    echo "$result" >$vault/result
    mv $vault/draft $vault/patch
}

# Takes the result's tree.
list_changes() {
    list_moved_submodules "$1"
    git diff-tree -r -z --numstat -M "$base" "$1" >$vault/changes
    # Rust keeps unit tests beside the code, so a path does not tell.
    git diff-tree -r -z --name-only -G 'assert|#\[(.*test|ignore)' "$base" "$1" -- '*.rs' >$vault/inline-tests
}

# Takes the result's tree. For each submodule that it adds or moves, writes the old commit, the new one and the path.
list_moved_submodules() {
    git diff-tree -r -z --no-renames --ignore-submodules=none "$base" "$1" |
        sed -zEn 'N; s/^:[0-9]+ 160000 (\w+) (\w+) [A-Z]\x00/\1 \2 /p' >$vault/moved-submodules
}

# Fills the vault's folder `lfs` with the files for which the draft of the patch has new pointers.
set_aside_lfs_objects() {
    local oid
    rm -rf $vault/lfs && mkdir $vault/lfs
    [ -d $vault/git/lfs/objects ] || return 0
    while read -r oid; do
        [ ! -f "$(lfs_path "$oid")" ] || ln -f "$(lfs_path "$oid")" $vault/lfs/
    done < <(list_new_oids)
}

# Takes the result's tree, and lists the LFS files that it makes point to an object which nobody is known to have.
list_dangling_pointers() {
    local path filter oid
    # Nearly always, the object of each new pointer has just been set aside.
    [ -n "$(list_new_oids | comm -23 - <(ls $vault/lfs))" ] || return 0
    git diff-tree -r -z --name-only --no-renames --diff-filter=AM -G '^oid sha256:' "$base" "$1" |
        GIT_WORK_TREE=/work git -C /work check-attr --stdin -z filter |
        while IFS= read -r -d '' path && read -r -d '' _ && read -r -d '' filter; do
            [ "$filter" = lfs ] || continue
            oid=$(git cat-file blob "$1:$path" | sed -En 's/^oid sha256:([0-9a-f]{64})$/\1/p')
            [ -z "$oid" ] || [ -f "$vault/lfs/$oid" ] || git grep -qF "oid sha256:$oid" "$base" || printf '%s\n' "$path"
        done
}

# Lists the objects for which the draft of the patch has new pointers, in order.
list_new_oids() {
    sed -En 's/^\+oid sha256:([0-9a-f]{64})$/\1/p' $vault/draft | sort -u
}

lfs_path() {
    echo "$vault/git/lfs/objects/${1:0:2}/${1:2:2}/$1"
}

# Prints the first tree, with each path that differs between the second and third as the third has it. Further arguments
# for `git diff-tree` narrow those paths.
with_changes() {
    git read-tree "$1" &&
        git diff-tree -r --no-renames "${@:2}" | sed -E 's/^:[0-9]+ ([0-9]+) \w+ (\w+) [A-Z]/\1 \2/' |
        git update-index --index-info &&
        git write-tree
}
