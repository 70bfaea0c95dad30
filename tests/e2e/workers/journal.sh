# shellcheck shell=bash
# Goes before each worker's script. They run in busybox, whose sh has what they use of bash.
# Kubernetes rewrites a doubled dollar sign in a command, so none has one.

[ ! -d /journal ] || exec >>/journal/lines

# begin DUTY TOKEN VALUE
begin() {
  holder="$1 $2 $EC_WORKER $HOSTNAME $EPOCHREALTIME"
  note start "$3"
}

# note EVENT VALUE: one write, so that lines from different processes never mix.
note() {
  echo "journal $EPOCHREALTIME $holder $1 $2"
}

act() {
  count=$((count + 1))
  note act "$count"
  sleep 0.2
}
