# shellcheck shell=bash
# PerShard, with completion: works for a while and succeeds. Every tenth item fails at first.

# After SIGTERM, an exit with 0 is no success.
trap 'exit 0' TERM
read -r tried <"$EC_CHECKPOINT_FILE"
begin "$EC_CLUSTER/$EC_SHARD" "$EC_SHARD_TOKEN" "${tried:-new}"
count=0
until [ "$count" = 20 ]; do act; done

code=0
if [ $((EC_SHARD % 10)) = 0 ] && [ -z "$tried" ]; then
  echo tried >"$EC_CHECKPOINT_FILE"
  code=1
fi
note exit "$code"
exit "$code"
