#!/usr/bin/env bash
# Makes NAME.pem and NAME.key in FOLDER: ca, and good, renewed, expired, wrong-name and client,
# which it signed, and self-signed. Those of servers, but for wrong-name, are for this machine.
set -euo pipefail
cd "${1:?usage: certificates.sh FOLDER}"
here=DNS:localhost,IP:127.0.0.1,IP:::1

cat >ca.conf <<'END'
[req]
distinguished_name = any
[ca]
default_ca = signer
[signer]
database = issued
new_certs_dir = .
rand_serial = yes
default_md = sha256
copy_extensions = copy
policy = any
[any]
commonName = supplied
END
: >issued

request() {
    openssl req -config ca.conf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -keyout "$1.key" -subj "/CN=$1" "${@:2}"
}

# issue NAME EXTENSION VALIDITY...
issue() {
    request "$1" -new -addext "$2" -out "$1.csr"
    openssl ca -config ca.conf -batch -notext -cert ca.pem -keyfile ca.key -in "$1.csr" \
        -out "$1.pem" "${@:3}"
}

trap '(($? == 0)) || cat log >&3' EXIT
exec 3>&2 2>log
request ca -x509 -days 2 -out ca.pem -addext basicConstraints=critical,CA:TRUE \
    -addext keyUsage=critical,keyCertSign
request self-signed -x509 -days 2 -out self-signed.pem -addext "subjectAltName=$here"
issue good "subjectAltName=$here" -days 2
issue renewed "subjectAltName=$here" -days 2
issue expired "subjectAltName=$here" -startdate 20200101000000Z -enddate 20200102000000Z
issue wrong-name subjectAltName=DNS:elsewhere.test -days 2
issue client extendedKeyUsage=clientAuth -days 2
