#!/bin/sh
# Run a command as the owner of the current folder, so that what it saves on the host's disk is that person's.
set -eu
if [ "$(id -u)" = 0 ] && [ "$(stat -c %u .)" != 0 ]; then
    exec setpriv --reuid "$(stat -c %u .)" --regid "$(stat -c %g .)" --clear-groups /bin/sh "$0" "$@"
fi
HOME=$(mktemp -d) USER=student exec "$@"
