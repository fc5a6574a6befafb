#!/usr/bin/env bash
# Builds the image and runs its entry point, then applies the manifests to a real API server.
# It pulls no image and needs no cluster. Run it as root on Debian 12, with these on the PATH:
# mmdebstrap, buildah (with netavark), etcd, kube-apiserver, kubectl, openssl and curl.
# Give `image` or `manifests` to check only that. BASE_TAR keeps the base's files between runs.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
chmod 755 "$work"
started=()
clean_up() {
  for ((at = ${#started[@]} - 1; at >= 0; at--)); do
    kill "${started[at]}" 2>/dev/null && wait "${started[at]}" || true
  done
  rm -rf --one-file-system "$work"
}
trap clean_up EXIT

free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
get() { curl -fsS --noproxy '*' --retry 300 --retry-all-errors --retry-delay 1 "$@" 2>/dev/null; }
expect() {
  local said
  said=$("${@:2}" 2>&1) || true
  [[ $said == *"$1"* ]] || { echo "Expected '$1' from ${*:2}, and got: $said"; exit 1; }
}
build() { buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }

check_image() {
  export BUILDAH_ISOLATION=chroot
  # The base has this machine's package sources, and pip gets its settings and authorities.
  local tar=${BASE_TAR:-$work/base.tar} policy=--signature-policy=$work/policy.json base container port
  [[ -f $tar ]] || mmdebstrap --quiet --variant=essential \
    --include=python3-venv,python-is-python3,passwd,libstdc++6 \
    bookworm "$tar" /etc/apt/sources.list.d/debian.sources
  # By default buildah asks for more than a process in a container may have.
  local limits=(--ulimit nofile=4096:4096 --ulimit nproc=4096:4096)
  # Only the images that are made here may be used.
  echo '{"default": [{"type": "reject"}],
    "transports": {"containers-storage": {"": [{"type": "insecureAcceptAnything"}]}}}' >"$work/policy.json"
  base=$(build from "$policy" scratch)
  build add --quiet "$base" "$tar" / >/dev/null
  for file in /etc/pip.conf /etc/ssl/certs/ca-certificates.crt; do
    [[ ! -f $file ]] || build copy --quiet "$base" "$file" "$file" >/dev/null
  done
  build config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
  build commit "$policy" --quiet --rm "$base" base >/dev/null
  build build "$policy" "${limits[@]}" --quiet --pull=never --format docker --build-arg BASE=localhost/base \
    --ignorefile deploy/Dockerfile.dockerignore -f deploy/Dockerfile -t trimtab . >/dev/null

  container=$(build from "$policy" "${limits[@]}" --pull=never localhost/trimtab)
  read -ra entry <<<"$(build inspect --format \
    '{{range .Docker.Config.Entrypoint}}{{.}} {{end}}{{range .Docker.Config.Cmd}}{{.}} {{end}}' "$container")"
  expect 10001 build run "$container" -- id -u
  expect "open to other machines" build run "$container" -- "${entry[@]}"
  port=$(free_port)
  buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs run \
    --env "TRIMTAB_LISTEN=127.0.0.1:$port" "$container" -- "${entry[@]}" &
  started+=($!)
  get "http://127.0.0.1:$port/readyz"
  get "http://127.0.0.1:$port/v1/events" -d '{"type": "score", "agent": "a", "value": 1}'
  expect '"scores":1' get "http://127.0.0.1:$port/v1/agents/a"
  expect "<html" get "http://127.0.0.1:$port/"
  echo; echo "The image runs as user 10001, insists on tokens, and counts an event."
}

check_manifests() {
  local store peers api token
  store=http://127.0.0.1:$(free_port) peers=http://127.0.0.1:$(free_port) api=$(free_port)
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >"$work/tokens.csv"
  openssl genrsa -out "$work/accounts.key" 2048 2>/dev/null
  etcd --data-dir "$work/etcd" --listen-client-urls "$store" --advertise-client-urls "$store" \
    --listen-peer-urls "$peers" --initial-advertise-peer-urls "$peers" \
    --initial-cluster "default=$peers" &>"$work/etcd.log" &
  started+=($!)
  kube-apiserver --etcd-servers "$store" --bind-address 127.0.0.1 --secure-port "$api" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --cert-dir "$work/certs" \
    --token-auth-file "$work/tokens.csv" --service-cluster-ip-range 10.0.0.0/24 \
    --service-account-issuer check --service-account-key-file "$work/accounts.key" \
    --service-account-signing-key-file "$work/accounts.key" &>"$work/api.log" &
  started+=($!)
  get --cacert "$work/certs/apiserver.crt" -H "Authorization: Bearer $token" "https://127.0.0.1:$api/readyz" ||
    { tail "$work/api.log"; exit 1; }
  echo
  local kube=(kubectl --kubeconfig /dev/null --cache-dir "$work/cache" --token "$token"
    --server "https://127.0.0.1:$api" --certificate-authority "$work/certs/apiserver.crt")
  "${kube[@]}" create namespace check
  "${kube[@]}" label namespace check pod-security.kubernetes.io/warn=restricted
  "${kube[@]}" -n check apply --validate=strict --warnings-as-errors -k deploy/kubernetes
  echo "The manifests are valid, and meet the restricted pod security standard."
}

for part in ${1:-image manifests}; do "check_$part"; done
