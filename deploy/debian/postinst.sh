#!/bin/sh
# Hands each running service over to the new binary. Nothing is enabled or started, since the
# configuration has to name a server first.
set -e
[ "$1" = configure ] && [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ] || exit 0

systemctl daemon-reload
services="@SERVICES@"
status=0
for unit in $services; do
    pid=$(systemctl show --property=MainPID --value "$unit")
    if [ "$pid" != 0 ] && ! /usr/bin/pgtally upgrade --pid "$pid"; then
        echo "$unit goes on with the old version. Mend the cause, then run: dpkg --configure pgtally" >&2
        status=1
    fi
done
exit $status
