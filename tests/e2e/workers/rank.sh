# shellcheck shell=bash
# PerRank: never talks to its peers, and exits when a test leaves an exit code in /tmp/exit.

[ -z "$IGNORE_SIGTERM" ] || trap '' TERM
begin "rank-$RANK" "$EC_EPOCH" "$WORLD_SIZE"
until [ -s /tmp/exit ]; do act; done
read -r code </tmp/exit
rm /tmp/exit
note exit "$code"
exit "$code"
