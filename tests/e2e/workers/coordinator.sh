# shellcheck shell=bash
# PerWorker, or beside a sidecar: while it has the role, it counts up in the global state.

if [ -n "$URL_FILE" ]; then
  until [ -s "$URL_FILE" ]; do sleep 0.2; done
  EC_AGENT_URL=$(cat "$URL_FILE")
  export EC_WORKER=$HOSTNAME
fi

# post PATH [BODY]
post() {
  wget -qO- --post-data "$2" "$EC_AGENT_URL/$1" 2>/dev/null
}

lead() {
  state=$(wget -qO- "$EC_AGENT_URL/state" 2>/dev/null | sed 's/.*"at":"\([0-9-]*\)".*/\1/')
  begin coordinator "$1" "${state:-0-0}"
  number=${state#*-}
  while post "coordinator/confirm?token=$1" >/dev/null; do
    act
    number=$((number + 1))
    post "state?token=$1" "{\"at\":\"$1-$number\"}" && note stored "$1-$number"
  done
  post "coordinator/release?token=$1"
}

trap 'post coordinator/release; exit 0' TERM
while true; do
  term=$(post coordinator/confirm | sed 's/.*"token":\([0-9]*\).*/\1/')
  [ -z "$term" ] || lead "$term"
  sleep 0.3
done
