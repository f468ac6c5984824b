# Installs the servers that the object store tests run against, below $TOOLS/servers.
# tests/python/servers finds them there, and skips the tests of one that is missing.
# shellcheck shell=bash

SERVERS=$TOOLS/servers

install_minio() { conda_environment "$SERVERS/minio" minio-server=2025.01.20.14.49.07; }

# 3.35 is the last Azurite that runs on Node 18 and 20.
install_azurite() {
  command -v npm >/dev/null || install_packages nodejs npm
  npm install --prefix "$SERVERS/azurite" --silent --no-audit --no-fund --ignore-scripts \
    azurite@3.35.0
}

# Debian's Go is too old for it. Without optimisation it compiles in half the time.
install_fake_gcs() {
  local go=go
  if [[ $PACKAGES == conda ]] || ! command -v go >/dev/null; then
    conda_environment "$SERVERS/go" go-nocgo || return
    go=$SERVERS/go/bin/go
  fi
  GOBIN=$SERVERS/fake-gcs CGO_ENABLED=0 GOPATH=$SERVERS/go-path GOCACHE=$SERVERS/go-path/cache \
    "$go" install -modcacherw '-gcflags=all=-N -l -dwarf=false' '-ldflags=-s -w' \
    github.com/fsouza/fake-gcs-server@v1.56.1 2> >(grep -v '^go: downloading' >&2) || return
  rm -rf "$SERVERS/go-path"
}

# Installing Debian's package would start a server on port 80, so it is only unpacked if possible.
install_nginx() {
  local program folder=$SERVERS/nginx-package PATH=$PATH:/usr/sbin
  if [[ $PACKAGES == conda ]]; then
    conda_environment "$folder" nginx || return
    PATH=$folder/sbin:$folder/bin:$PATH
  elif ! command -v nginx >/dev/null; then
    mkdir -p "$folder"
    (cd "$folder" && apt-get download -qq nginx && dpkg-deb -x nginx_*.deb .) 2>/dev/null ||
      install_packages nginx-light
    PATH=$folder/usr/sbin:$PATH
  fi
  program=$(command -v nginx) && ln -sf "$program" "$SERVERS/nginx"
}

# install_server NAME PROGRAM INSTALLER
install_server() {
  [[ ! -x $SERVERS/$2 ]] || return 0
  say "Installing $1"
  mkdir -p "$SERVERS"
  if "$3" && [[ -x $SERVERS/$2 ]]; then return 0; fi
  say "WARNING: $1 could not be installed. THE TESTS THAT NEED IT WILL BE SKIPPED."
  [[ ${CI:-} != true ]]
}

install_servers() {
  install_server MinIO minio/bin/minio install_minio
  install_server Azurite azurite/node_modules/.bin/azurite-blob install_azurite
  install_server fake-gcs-server fake-gcs/fake-gcs-server install_fake_gcs
  install_server nginx nginx install_nginx
}
