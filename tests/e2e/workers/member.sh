# shellcheck shell=bash
# PerRank: notes its picture of the group and the files that it finds. It adds a file that is named
# after its pod, and commits until another pod has a copy.

cd "$EC_STATE_DIR" || exit
files() {
  set -- *
  [ -e "$1" ] || set --
  IFS=,
  echo "files:$*"
}

found=$(files) || exit
begin "rank-$RANK" "$EC_EPOCH" "$WORLD_SIZE"
note master "$MASTER_ADDR:$MASTER_PORT"
note found "$found"

[ -e "$HOSTNAME" ] || echo "$EC_EPOCH" >"$HOSTNAME"
(
  url="$EC_AGENT_URL/state-directory/commit?wait=true"
  until wget -qO- --post-data '' "$url" 2>/dev/null | grep -q '"copied":true'; do sleep 2; done
  kept=$(files) && note copied "$kept"
) &
while :; do act; done
