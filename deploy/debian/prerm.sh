#!/bin/sh
# Only a removal stops the services. An upgrade leaves them to postinst.
set -e
[ "$1" = remove ] && [ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ] || exit 0

systemctl disable --now @UNITS@
