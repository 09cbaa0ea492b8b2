#!/bin/sh
# Obtains firstboot or a detached plan, and tries until it has. The settings come from fetch.env.
set -u

# Every boot waits for this, and openssl is several times faster.
matches() {
  [ -f "$1" ] && [ "$({ openssl dgst -sha256 -r <"$1" 2>/dev/null || sha256sum <"$1"; } | cut -c1-64)" = "$REKINDLE_DIGEST" ]
}

if [ -x "$REKINDLE_TARGET" ] && matches "$REKINDLE_TARGET"; then
  exit 0
fi

# Staged in the target's folder, so that the rename is atomic.
staged=$REKINDLE_TARGET.fetch
cached=$REKINDLE_CACHE/$REKINDLE_DIGEST
url=${REKINDLE_URL:+$REKINDLE_URL/sha256/$REKINDLE_DIGEST}
trap 'rm -f "$staged" "$staged.ca"' EXIT

unset no_proxy NO_PROXY HTTP_PROXY HTTPS_PROXY all_proxy ALL_PROXY
export http_proxy="${REKINDLE_PROXY-}" https_proxy="${REKINDLE_PROXY-}"

# The shell writes the file, since an AppArmor profile may keep curl to a few folders.
download() {
  if [ -n "${REKINDLE_CAS-}" ]; then
    cat "$REKINDLE_CAS" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt >"$staged.ca" 2>/dev/null
  fi
  if command -v curl >/dev/null; then
    curl --disable --fail --silent --show-error --location --globoff --connect-timeout 5 \
      --speed-limit 1024 --speed-time 30 ${REKINDLE_CAS:+--cacert "$staged.ca"} --url "$url" >"$staged"
  elif command -v wget >/dev/null; then
    # Only its long output names the cause of a failure, in the last lines.
    said=$(wget --tries=1 --connect-timeout=5 --read-timeout=30 --progress=dot:giga \
      ${REKINDLE_CAS:+--ca-certificate "$staged.ca"} --output-document - -- "$url" 2>&1 >"$staged") && return
    printf '%s\n' "$said" | grep -v -e '^--' -e '^$' | tail -n 2
    return 1
  else
    echo "this image has neither curl nor wget"
    return 1
  fi
}

# A seed holds the node's secrets, so it is mounted in a closed folder, and only for the copy.
from_seed() {
  disks=$(lsblk -prno NAME,LABEL | grep -i ' cidata$' | cut -d' ' -f1)
  [ -n "$disks$url" ] || echo "no disk is labelled cidata"
  for disk in $disks; do
    at=$REKINDLE_MOUNTS/fetch
    (umask 077 && mkdir -p "$at") || return
    umount "$at" 2>/dev/null
    mount -t iso9660,vfat -o ro,nosuid,nodev,noexec "$disk" "$at" || continue
    cat "$at/artifacts/sha256/$REKINDLE_DIGEST" >"$staged" 2>/dev/null
    umount "$at"
    matches "$staged" && return
    echo "the seed disk $disk has no sound copy of it."
  done
  return 1
}

obtain() {
  mkdir -p "${REKINDLE_TARGET%/*}" || return
  if matches "$cached"; then
    cp "$cached" "$staged" || return
  elif ! from_seed; then
    [ -n "$url" ] && download || return
  fi
  if ! matches "$staged"; then
    echo "what arrived has another SHA-256 digest"
    return 1
  fi
  chmod 0755 "$staged" && sync "$staged" && mv -f "$staged" "$REKINDLE_TARGET"
}

# Standard error reaches only the last of the kernel's consoles. The screen may not be one at all.
tell() {
  printf '%s\n' "$1" >&2
  [ -n "${REKINDLE_CONSOLES-}" ] && consoles=$(cat "$REKINDLE_CONSOLES" 2>/dev/null) || return 0
  case " $consoles" in *' tty'[0-9]*) ;; *) consoles="tty0 $consoles" ;; esac
  for console in $consoles; do
    [ "$console" = "${consoles##* }" ] ||
      printf '%s\r\n' "$1" | dd of="/dev/$console" conv=nocreat oflag=nonblock,noctty 2>/dev/null
  done
}

remedy='attach the seed.iso that "rekindle generate" wrote with this config, or set artifacts.url'
[ -z "$url" ] || remedy='check the network, and that artifacts.url serves the artifacts folder that "rekindle generate" wrote'

# A new error is reported at once, and a lasting one every twentieth time.
tries=0
reported=
until error=$(obtain 2>&1); do
  cause=$(printf %s "$error" | tr -d 0-9)
  if [ "$cause" != "$reported" ] || [ $((tries % 20)) -eq 0 ]; then
    tell "rekindle: waiting for ${REKINDLE_WHAT:-firstboot} from ${url:-a seed disk}: $(printf %s "$error" | tr '\n' ' '); $remedy"
    reported=$cause
  fi
  tries=$((tries + 1))
  if [ "$tries" -le 10 ]; then sleep 0.2; else sleep 2; fi
done

if command -v restorecon >/dev/null; then
  restorecon "$REKINDLE_TARGET"
fi
sync "${REKINDLE_TARGET%/*}"
echo "rekindle: installed $REKINDLE_TARGET"
