#!/usr/bin/env bash
# Builds main.pdf from the reward-scaling studies of a workspace; by default, this checkout's.
set -euo pipefail
cd "$(dirname "$0")"
studies=(screen extension confirmation mechanism scale-by-rate --workspace "${1:-../..}")

evalkit paper "${studies[@]}" --out generated
evalkit paper "${studies[@]}" --out generated --check main.tex
# The second pass fills in the references.
for _ in 1 2; do
    pdflatex -halt-on-error -interaction=nonstopmode main.tex
done
