# shellcheck shell=bash
# PerShard: acts five times a second, and stores a checkpoint each second.

checkpoint=$(cat "$EC_CHECKPOINT_FILE")
begin "shard-$EC_SHARD" "$EC_SHARD_TOKEN" "${checkpoint:-0-0}"

# Acting on for a moment after SIGTERM exposes a release that does not wait for the process.
count=0 last=
trap 'last=${last:-$((count + 3))}' TERM
[ -z "$IGNORE_SIGTERM" ] || trap '' TERM

# In the background, so that a slow answer is not taken for a gap in the work.
(
  number=${checkpoint#*-}
  while sleep 1; do
    number=$((number + 1))
    checkpoint=$EC_SHARD_TOKEN-$number
    wget -qO /dev/null --post-data "$checkpoint" "$EC_AGENT_URL/shards/$EC_SHARD/checkpoint" \
      2>/dev/null && note stored "$checkpoint"
  done
) &

until [ "$count" = "$last" ]; do act; done
kill -KILL $! 2>/dev/null
exit 0
