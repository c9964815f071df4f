#!/bin/sh
# Installs gfortran if it is missing: with apt where that needs no password, else with conda into .tools.
# Where it may do neither, it prints the one command to run.

works() { gfortran --version > /dev/null 2>&1; }
has() { command -v "$1" > /dev/null 2>&1; }

works && exit 0

if has apt-get; then
  sudo="sudo -n"
  [ "$(id -u)" = 0 ] && sudo=""
  if $sudo true 2> /dev/null; then
    echo "Installing gfortran with apt"
    $sudo apt-get update -qq && $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y gfortran > /dev/null
    works && exit 0
  fi
fi

for conda in micromamba mamba conda; do
  if has "$conda"; then
    echo "Installing gfortran with $conda into .tools/gfortran"
    "$conda" create --quiet --yes --prefix "$PWD/.tools/gfortran" --override-channels --channel conda-forge gfortran
    works && exit 0
  fi
done

if has apt-get; then command="sudo apt-get install gfortran"
elif has dnf; then command="sudo dnf install gcc-gfortran"
elif has brew; then command="brew install gcc"
else command="conda install --channel conda-forge gfortran"
fi
echo "gfortran is missing and could not be installed. Run: $command" >&2
exit 1
