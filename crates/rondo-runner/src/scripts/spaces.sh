# shellcheck shell=bash
# Fills spaces, cleans them for another run, and copies what was changed in one to another. It follows workspace.sh.
#
# A space that is used again has a record, with git's index for its files and with the manifest that manifest.rs keeps.
# The record's file `visible` lists what git sees there besides the commit's ordinary files, for as long as that is known.
# shellcheck disable=SC2154
set -euo pipefail
space=/rondo/space record=/rondo/space/record setup=/rondo/setup
manifest=(/rondo/init __manifest)

# Makes a clean space of an empty one, with all that is untouched of what it held before.
fill() {
    [ ! -d $space/used ] || "${manifest[@]}" salvage $space $space/used
    rm -f $record/manifest
    copy_setup
    # A file that has been moved has another time of change, and git would write it again.
    if [ -f $record/index ]; then
        start_repository
        GIT_INDEX_FILE=$record/index git -C /work update-index -q --ignore-submodules --refresh >/dev/null || true
        rm -rf /work/.git
    fi
    may_lack_files=1 seal
}

# Brings a clean space to the base, and records it. Its .git is made for each run, because that names the run's branch.
seal() {
    rm -f $record/manifest
    if [ -n "$BASE" ]; then
        check_out
        [ ! -d $setup ] || (cd /work && git ls-files -z --others --exclude-standard && list_gitlinks) >$record/visible
        mv $space/work/.git/index $record/index
        rm -rf /work/.git
    fi
    [ -z "$HAS_MANIFEST" ] || "${manifest[@]}" record $space
}

# Copies what the space lacks of the cached setup. A copy keeps the time of its file, so it never counts as older.
# Without --remove-destination, cp would write through a link that a commit has in a file's place.
copy_setup() {
    [ ! -d $setup ] || cp -a --update --remove-destination --reflink=auto $setup/{work,home,tmp} $space/
}

# Takes a tree, and writes its files and the index. In a clean space, those are only the files that its own commit lacks.
write_files() {
    local path
    if [ ! -f $record/index ]; then
        git -C /work read-tree --reset -u "$1"
        return
    fi
    local update=(env "GIT_INDEX_FILE=$record/index" git -C /work read-tree -u "--index-output=$space/work/.git/index")
    if [ -d $setup ]; then compare_with_base; fi >$record/gone &
    # The first way looks at no unchanged file, but refuses to replace one of the setup's.
    if [ -n "${may_lack_files-}" ] || ! "${update[@]}" -m "$1" 2>/dev/null; then "${update[@]}" --reset "$1"; fi
    wait $!
    # A file that only the earlier commit had may have hidden one of the setup's.
    while IFS= read -r -d '' path; do
        while [[ $path = */* && ! -e /work/${path%/*} ]]; do path=${path%/*}; done
        [[ -e $setup/work/$path || -L $setup/work/$path ]] || continue
        [ "$(realpath -m "$(dirname "/work/$path")")" = "$(dirname "/work/$path")" ] || continue
        rm -f $record/visible
        # This fails where the base has a file in the place of a folder, or the other way round, and the base wins.
        (cd $setup/work && cp -a --update --remove-destination --parents -t /work -- "$path" 2>/dev/null) || true
    done <$record/gone
}

# Lists the files that only the clean space's own commit has. It also forgets `visible` if a .gitignore differs, since
# other rules may show more of the setup's files.
compare_with_base() {
    GIT_INDEX_FILE=$record/index git -C /work diff-index --cached -z --name-status --no-renames "$BASE" >$record/changed
    if grep -qz '\.gitignore$' $record/changed; then rm -f $record/visible; fi
    sed -zn 'N; s/^A\x00//p' $record/changed
}

# Says whether git is known to see none of the setup's files in a clean space, and no submodule.
shows_only_the_commit() {
    [ -e $record/visible ] && [ ! -s $record/visible ]
}

open_space() {
    open_up /work /home/rondo /tmp
}

copy_space() {
    cp -a --reflink=auto /rondo/from/{work,home,tmp} $space/
}

# Keeps only what has been changed in the space in /rondo/from, and the list of what to remove before that is copied.
save_changes() {
    "${manifest[@]}" changes /rondo/from $space
    copy_listed $space/added
}

# Takes a list of paths, and copies those from /rondo/from.
copy_listed() {
    (cd /rondo/from && xargs -0 -r cp -a --reflink=auto --parents -t $space -- <"$1")
}

# Takes a list of paths, and removes those from the space.
remove_listed() {
    # shellcheck disable=SC2016
    (cd $space && xargs -0 -r bash -c 'rm -rf -- "$@" 2>/dev/null || { chmod -Rf u+rwX -- "$@"; rm -rf -- "$@"; }' rm <"$1")
}

# Fills a candidate's folders with copies of the run's. A clean space only needs what the run has changed.
copy_for_candidate() {
    if [ -n "$IS_REUSED" ]; then
        check_out
        "${manifest[@]}" changes /rondo/from "$vault"
        remove_listed "$vault"/removed
        copy_listed "$vault"/added
        rm "$vault"/{removed,added}
    else
        copy_space
    fi
    cp -a --reflink=auto /rondo/from/out/. /rondo/out/
    cp -a --reflink=auto /rondo/from-vault/. "$vault"/
}
