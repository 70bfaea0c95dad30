# shellcheck shell=bash
# Puts this checkout's operator on a cluster: the kubectl context EC_TEST_CONTEXT if that is set,
# otherwise the one of scripts/cluster. The caller provides a directory in $scratch.

: "${root:?}" "${scratch:?}"
release=elastic-cluster
context=${EC_TEST_CONTEXT:-}
# An image that the named cluster can pull. Without one, the image is built here and loaded.
pulled_image=${context:+${EC_TEST_IMAGE:-}}

# Gives the named context a kubeconfig of its own, so that nothing can stray to another cluster.
select_context() {
  use_tools clients
  (umask 077 && kubectl config view --minify --flatten --context "$context" >"$scratch/kubeconfig")
}

on_cluster() {
  if [[ -n $context ]]; then
    env -u EC_CLUSTER_DIR KUBECONFIG="$scratch/kubeconfig" "$@"
  else
    "$root/scripts/cluster" exec "$@"
  fi
}

build_image() {
  if [[ -n $pulled_image ]]; then
    [[ ${pulled_image##*/} == *:* ]] || die "EC_TEST_IMAGE must be REPOSITORY:TAG"
    return
  elif [[ -z $context ]]; then
    # For buildah.
    use_tools nodes
  elif [[ $context != kind-* ]]; then
    die "'$context' is not a kind context: set EC_TEST_IMAGE to an image that it can pull"
  fi
  "$root/scripts/image" "$scratch/image.tar"
}

load_image() {
  if [[ -z $context ]]; then
    "$root/scripts/cluster" load "$scratch/image.tar"
  elif [[ -z $pulled_image ]]; then
    kind load image-archive --name "${context#kind-}" "$scratch/image.tar"
  fi
}

is_installed() {
  on_cluster helm status "$release" --namespace "$release" &>/dev/null
}

install_chart() {
  local image=${pulled_image:-elastic-cluster:dev}
  # A rebuilt image has the same tag, so something else has to change for the pods to be replaced.
  on_cluster helm upgrade --install "$release" "$root/charts/elastic-cluster" \
    --namespace "$release" --create-namespace --wait --timeout 3m --hide-notes \
    --set-string "image.repository=${image%:*},image.tag=${image##*:}" \
    --set-string "podAnnotations.deployed-at=$(date +%s)"
}

uninstall_chart() {
  on_cluster helm uninstall "$release" --namespace "$release" --ignore-not-found --wait
}
