#!/bin/bash
# install.sh COMMAND... runs an OS's own installer, with the disk as one more argument, and reports
# how that went. Its unit reboots the machine when it ends.
set -uo pipefail
cd "$(dirname "$0")" || exit

download() { curl --disable --fail --silent --show-error --globoff --noproxy '*' --connect-timeout 5 "$@"; }

# report STATE MESSAGE fails unless the server has answered for good.
report() {
  local message status
  message=$(printf %s "$2" | tr '\000-\037' ' ' | sed 's/[\\"]/\\&/g')
  status=$(download --no-fail --max-time 30 --output /dev/null --write-out '%{http_code}' \
    --data-binary "{\"state\":\"$1\",\"message\":\"$message\"}" --url "$REKINDLE_REPORT")
  [[ $status == [24]?? ]]
}

fail() {
  echo "rekindle: the install failed: $1; rebooting in two minutes"
  report failed "$1"
  sleep 120
  exit 1
}

last_words() { tr '\r' '\n' <said | grep . | tail -n 4 | tail -c 1500; }

# The first report also waits for the network.
tries=0
until report running "looking for the disk"; do
  ((++tries < 100)) || fail "rekindle serve does not answer"
  echo "rekindle: waiting for rekindle serve to answer; check the network"
  sleep 3
done

firstboot=$REKINDLE_BIN/firstboot
mkdir -p "$REKINDLE_BIN" 2>said && download --retry 5 --retry-connrefused --output "$firstboot" --url "$REKINDLE_FIRSTBOOT" 2>said ||
  fail "downloading firstboot: $(last_words)"
[[ $(sha256sum <"$firstboot") == "${REKINDLE_FIRSTBOOT##*/} "* ]] || fail "firstboot arrived with another SHA-256 digest"
chmod 0755 "$firstboot"

ours() { "$firstboot" install --from "$PWD/installation.json" --yes "$1" 2>said; }

# The live system may have started old RAID and LVM on the disk, which both installers then refuse.
# The firstboot in an output folder of format 1 may only know how to find the disk.
erased="; the disk has been erased, and will not boot until it is installed again"
disk=$(ours --wipe) || { grep -q 'unknown flag' said && erased= && disk=$(ours --print-disk); } || fail "$(last_words)"
report running "$1 is writing $disk"
"$@" "$disk" 2>&1 | tee said || fail "$1: $(last_words)$erased"
sync

# Neither installer tells UEFI of the disk. Much firmware finds it all the same.
[[ -z $erased ]] || ours --add-boot-entry || report running "warning: $(last_words)"

# Rebooting while still armed would wipe the machine again.
until report 'done' "$1 has written $disk"; do
  echo "rekindle: installed; waiting for rekindle serve to take the report, so start it if it has stopped"
  sleep 3
done
