#!/bin/sh
# Starts Corepack so that it works in a sandbox, where Node's folder is read-only and the way out is a proxy.
IFS=:
for folder in $PATH; do
    if [ "$folder" != "${0%/*}" ] && [ -x "$folder/corepack" ]; then
        case "${1-} $*" in
            *--install-directory*) ;;
            enable\ * | disable\ *) mkdir -p ~/.local/bin && set -- "$@" --install-directory ~/.local/bin ;;
        esac
        NODE_USE_ENV_PROXY=1 exec "$folder/corepack" "$@"
    fi
done
echo 'corepack: command not found' >&2
exit 127
