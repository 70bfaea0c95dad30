# shellcheck shell=bash
# PerRank: notes the names of the files that it finds. It commits one of its own, and writes
# another on SIGTERM.

trap 'touch "$EC_STATE_DIR/last-$HOSTNAME"; exit 143' TERM
found=$(cd "$EC_STATE_DIR" && echo * | tr ' ' ,)
touch "$EC_STATE_DIR/first-$HOSTNAME"
wget -q -O /dev/null --post-data '' "$EC_AGENT_URL/state-directory/commit?wait=true"
begin "found-$RANK" "$EC_EPOCH" "$found"
begin "rank-$RANK" "$EC_EPOCH" "$WORLD_SIZE"
while :; do act; done
