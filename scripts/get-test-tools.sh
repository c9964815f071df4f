#!/bin/sh
# Installs what some tests skip without: a second compiler, CMake, MLIR and a browser. Needs Debian's apt.
set -e
sudo="sudo -n"
[ "$(id -u)" = 0 ] && sudo=""
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
  gfortran flang-19 cmake mlir-19-tools llvm-19 chromium chromium-driver > /dev/null
