# shellcheck shell=bash
# PerShard, with names: saves one mark, NAME@TIME, in its state directory and in its checkpoint file.
# It commits every third mark, so the file is mostly ahead of the version, and saves one on SIGTERM.

# The agent signals children too, and one that died half way would leave the two files at odds.
save() (
  trap '' TERM
  note saved "$mark"
  echo "$mark" >"$EC_STATE_DIR/mark"
  echo "$mark" >"$EC_CHECKPOINT_FILE.new" && mv "$EC_CHECKPOINT_FILE.new" "$EC_CHECKPOINT_FILE"
)

commit() {
  trap '' TERM
  url="$EC_AGENT_URL/shards/$EC_SHARD_NAME/state-directory/commit?wait=true"
  case $(wget -qO- --post-data '' "$url" 2>/dev/null) in
  *'"copied":true'*) note copied "$mark" ;;
  esac
}

trap 'stopping=yes' TERM
read -r checkpoint <"$EC_CHECKPOINT_FILE"
[ ! -e "$EC_STATE_DIR/mark" ] || read -r state <"$EC_STATE_DIR/mark"
begin "$EC_SHARD_NAME" "$EC_SHARD_TOKEN" "$state,$checkpoint"

until [ -n "$stopping" ]; do
  act && act && act
  mark=$EC_SHARD_NAME@$EPOCHREALTIME
  save && [ $((saves += 1)) = 3 ] || continue
  saves=0
  commit &
  while kill -0 $! 2>/dev/null; do act; done
done
mark=$EC_SHARD_NAME@$EPOCHREALTIME
save && note left "$mark"
