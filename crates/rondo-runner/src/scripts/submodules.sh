# shellcheck shell=bash
# Fills a workspace's submodules, and finds out what has become of them. It follows workspace.sh.
#
# The history of each submodule that could be fetched is in a folder of $submodules that is named after its commit.
# In a submodule that an agent has had, git is only ever asked for a name, which starts no other program.
# shellcheck disable=SC2154
set -euo pipefail

# Prints the commit, a space and the path of each submodule in the index.
list_gitlinks() {
    git ls-files -z --stage | sed -zn 's/^160000 \([0-9a-f]*\) 0\t/\1 /p'
}

# Brings each submodule in the index to its commit.
fill_submodules() {
    local commit path
    [ -d "$submodules" ] || return 0
    while IFS=' ' read -r -d '' commit path; do fill_submodule "$PWD/$path" "$commit"; done < <(list_gitlinks)
}

# Its .git is always made anew, so that nothing which `setup` has put there can run.
fill_submodule() (
    local history=$submodules/$2 earlier address branch tip
    [ -d "$history" ] && [ "$(realpath -m "$1")" = "$1" ] || exit 0
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
    earlier=$(head_of "$1") || earlier=
    # In a spare, the remote and the references are those of another run.
    [ "$earlier" != "$2" ] || [ -n "${is_checking_out-}" ] || exit 0
    { read -r address && read -r branch && read -r tip; } <"$history/about"
    mkdir -p "$1" && cd "$1"
    if [ "$earlier" = "$2" ] && [ -d .git ] && [ ! -L .git ]; then
        # The index spares the reset from writing every file again.
        find .git -mindepth 1 -maxdepth 1 ! \( -name index -type f \) -exec rm -rf {} +
        earlier=
    else
        rm -rf .git
    fi
    git init -q --template= -b main --object-format="$FORMAT"
    echo "$history/objects" >.git/objects/info/alternates
    [ ! -e "$history/shallow" ] || cp "$history/shallow" .git/
    git --git-dir="$history" show-ref --tags >.git/packed-refs || true
    # What is fetched is then packed, and so can be told from a commit that was made here.
    git config fetch.unpackLimit 1
    git config submodule.active .
    [ -z "$address" ] || git remote add origin "$address"
    if [ -n "$branch" ] && git update-ref "refs/remotes/origin/$branch" "$tip" 2>/dev/null; then
        git symbolic-ref refs/remotes/origin/HEAD "refs/remotes/origin/$branch"
    fi
    if [ -n "$earlier" ] && [ -d "$submodules/$earlier" ]; then
        # This lets the reset remove the files that only the earlier commit has.
        echo "$submodules/$earlier/objects" >>.git/objects/info/alternates
        git read-tree "$earlier"
    fi
    echo "$2" >.git/HEAD
    git reset -q --hard
    fill_submodules
)

# Takes two trees, and removes the folder of each submodule that only the first has. git would leave it filled.
remove_former_submodules() {
    local path
    git diff-tree -r -z --no-renames --ignore-submodules=none --diff-filter=DT "$1" "$2" |
        sed -zn 'N; s/^:160000 [^\x00]*\x00//p' | while IFS= read -r -d '' path; do
        [ "$(realpath -m "$path")" != "$PWD/$path" ] || rm -rf "./$path"
    done
}

# Removes each filled submodule's own files, and leaves what `setup` has made among them.
empty_submodules() {
    local commit path
    [ -d "$submodules" ] || return 0
    while IFS=' ' read -r -d '' commit path; do
        if [ -d "$submodules/$commit" ] && [ -d "$path" ] && [ "$(realpath "$path")" = "$PWD/$path" ]; then
            GIT_DIR=$submodules/$commit GIT_WORK_TREE=$PWD/$path GIT_INDEX_FILE=$vault/$commit.index empty_submodule "$commit"
        fi
    done < <(list_gitlinks)
}

empty_submodule() (
    cd "$GIT_WORK_TREE"
    git read-tree "$1"
    empty_submodules
    git ls-files -z | xargs -0 -r rm -f -- 2>/dev/null || true
    rm -rf .git
)

# Prints the commit that is checked out in a submodule's folder.
head_of() {
    [ -e "$1/.git" ] && git --git-dir="$1/.git" rev-parse -q --verify HEAD 2>/dev/null
}

# Says whether a commit was made in the submodule's folder, so that no remote has it.
is_made_here() {
    [ -e "$1/.git" ] && [ -e "$(git --git-dir="$1/.git" rev-parse --absolute-git-dir 2>/dev/null)/objects/${2:0:2}/${2:2}" ]
}

# Says whether the agent has staged ordinary files in the place of a submodule.
is_vendored() {
    [ ! -e "$1/.git" ] && [ -f /work/.git/index ] &&
        [ -n "$(GIT_INDEX_FILE=/work/.git/index git --literal-pathspecs ls-files -- "$1/" 2>/dev/null | head -c 1)" ]
}

# Brings the submodules of the vault's index to the commits that the agent has checked out or staged.
stage_submodules() {
    local commit path wanted
    local -A staged=() known=()
    while IFS=' ' read -r -d '' commit path; do staged[$path]=$commit; done \
        < <([ ! -f /work/.git/index ] || GIT_INDEX_FILE=/work/.git/index list_gitlinks 2>/dev/null)
    while IFS=' ' read -r -d '' commit path; do known[$path]=$commit; done < <(list_gitlinks)
    # Only a repository that .gitmodules names is a new submodule. The files of any other go into the patch.
    while IFS= read -r -d '' path; do
        path=${path#*$'\n'}
        [ -z "$path" ] || [ -z "${staged[$path]-}" ] || known[$path]=${known[$path]-}
    done < <([ ! -f .gitmodules ] || git config -z -f .gitmodules --get-regexp '^submodule\..*\.path$' 2>/dev/null)
    for path in "${!known[@]}"; do
        if [ -z "${staged[$path]-}" ] && { [ ! -d "$path" ] || is_vendored "$path"; }; then
            git update-index --force-remove -- "$path"
            continue
        fi
        commit=$(git rev-parse -q --verify "$base:$path") || commit=
        for wanted in "$(head_of "$path" || true)" "${staged[$path]-}"; do
            if [ -n "$wanted" ] && [ "$wanted" != "$commit" ] && ! is_made_here "$path" "$wanted"; then
                commit=$wanted
                break
            fi
        done
        [ -z "$commit" ] || git update-index --add --replace --cacheinfo "160000,$commit,$path" 2>/dev/null || true
    done
}

# Lists the submodules that hold something which their pointer does not lead to.
list_changed_submodules() {
    local commit path
    while IFS=' ' read -r -d '' commit path; do
        if has_own_work "$path"; then printf '%s\0' "$path"; fi
    done < <(list_gitlinks)
}

has_own_work() (
    local head folder
    [ -d "$1" ] && [ -n "$(find "./$1" -maxdepth 0 ! -empty)" ] || exit 1
    head=$(head_of "$1") || exit 0
    ! is_made_here "$1" "$head" || exit 0
    folder=$(git --git-dir="$1/.git" rev-parse --absolute-git-dir)
    # The vault's own settings judge the files, and only borrow the submodule's objects and the times in its index.
    export GIT_ALTERNATE_OBJECT_DIRECTORIES=$folder/objects GIT_INDEX_FILE=$vault/submodule-$BASHPID.index
    cd "$1" && export GIT_WORK_TREE=$PWD
    trap 'rm -f "$GIT_INDEX_FILE"' EXIT
    [ ! -f "$folder/index" ] || cp -p "$folder/index" "$GIT_INDEX_FILE"
    git read-tree --reset -i "$head" 2>/dev/null || exit 0
    [ -n "$({ git ls-files -z --modified --others --exclude-standard && list_changed_submodules; } 2>/dev/null | tr -d '\0' | head -c 1)" ]
)
